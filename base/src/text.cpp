#include <pinfeed/detail/text.hpp>

#include <fmt/core.h>

#include <system_error>

namespace pinfeed::detail {
namespace {

/// The length of the harmless UTF-8 character that `text` starts with, or 0.
std::size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (text.size() < length) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3fU);
  }
  // The two-byte range starts after the C1 controls.
  const char32_t smallest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code >= smallest && code <= 0x10ffff && !surrogate && !reorders ? length : 0;
}

std::string escape_controls(std::string_view text, bool keep_lines) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = keep_lines && text[0] == '\n' ? 1 : harmless_length(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

}  // namespace

std::string format_bytes(std::size_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGTPE";
  while (value >= 1024) {
    value /= 1024;
    prefixes.remove_prefix(1);
  }
  std::string number = fmt::format("{:.2f}", value);
  if (number.ends_with(".00")) number.resize(number.size() - 3);
  return fmt::format("{} {}iB", number, prefixes[0]);
}

std::string printable(std::string_view text) { return escape_controls(text, false); }

std::string printable_lines(std::string_view text) { return escape_controls(text, true); }

std::string errno_text(int number) { return std::generic_category().message(number); }

}  // namespace pinfeed::detail
