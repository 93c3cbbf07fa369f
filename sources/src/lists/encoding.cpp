#include "lists/encoding.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>

#include <pinfeed/detail/gzip.hpp>

#include "messages.hpp"

namespace pinfeed::sources {
namespace {

std::optional<std::string> to_utf8(std::string_view text, const char* encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return std::nullopt;
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string result;
  std::array<char, 1 << 14> buffer{};
  char* in = const_cast<char*>(text.data());
  for (std::size_t in_left = text.size(); in_left > 0;) {
    char* out = buffer.data();
    std::size_t out_left = buffer.size();
    const std::size_t status = iconv(converter.get(), &in, &in_left, &out, &out_left);
    if (status == static_cast<std::size_t>(-1) && errno != E2BIG) return std::nullopt;
    result.append(buffer.data(), out);
  }
  return result;
}

/// From the byte-order mark or, without one, from where the zero bytes of ASCII characters lie.
const char* wide_encoding(std::string_view text) {
  if (text.starts_with(std::string_view("\xff\xfe\0\0", 4))) return "UTF-32LE";
  if (text.starts_with(std::string_view("\0\0\xfe\xff", 4))) return "UTF-32BE";
  if (text.starts_with("\xff\xfe")) return "UTF-16LE";
  if (text.starts_with("\xfe\xff")) return "UTF-16BE";
  const std::string_view start = text.substr(0, 512);
  std::array<std::size_t, 2> zeros{};
  for (std::size_t i = 0; i < start.size(); ++i) zeros[i % 2] += start[i] == '\0' ? 1 : 0;
  if (std::max(zeros[0], zeros[1]) * 8 <= start.size()) return nullptr;
  return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

}  // namespace

std::string narrow_text(std::string bytes, std::string_view file) {
  if (storage::is_gzip(bytes) || !storage::foreign_packing(bytes).empty()) {
    fail("{} is a workbook or a packed file, not text.\n  Save it as CSV, or unpack it.", file);
  }
  if (const char* encoding = wide_encoding(bytes)) {
    std::optional<std::string> text = to_utf8(bytes, encoding);
    if (!text) fail("{} starts like {} text, but is not.\n  Save it as UTF-8.", file, encoding);
    bytes = std::move(*text);
  }
  // Old Windows programs end a text with Ctrl-Z, and some pad it with zero bytes.
  bytes.resize(bytes.find_last_not_of(std::string_view("\x1a\0", 2)) + 1);
  if (const std::size_t zero = bytes.find('\0'); zero != std::string::npos) {
    fail("{} is not a text file: line {} holds a zero byte.", file,
         1 + std::ranges::count(std::string_view(bytes).substr(0, zero), '\n'));
  }
  return bytes;
}

std::optional<std::string> from_windows_1252(std::string_view text) {
  const auto is_ascii = [](unsigned char c) { return c < 0x80; };
  if (std::ranges::all_of(text, is_ascii) || to_utf8(text, "UTF-8")) return std::nullopt;
  return to_utf8(text, "CP1252");
}

}  // namespace pinfeed::sources
