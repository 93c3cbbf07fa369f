#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace pinfeed::detail {

inline std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

inline char ascii_lower(char c) noexcept {
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

inline std::string ascii_lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = ascii_lower(c);
  return result;
}

/// Nothing unless all of `text` is one number. An integer may be given a base other than ten.
template <class Number, class... Base>
std::optional<Number> parse_number(std::string_view text, Base... base) {
  Number value{};
  const auto [stop, error] =
      std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc{} || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

/// "4096", "1.5GiB" or "24G", which count in 1024s, or "24GB", which counts in 1000s.
inline std::optional<std::size_t> parse_bytes(std::string_view text) {
  double bytes = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), bytes).ptr;
  std::string unit = ascii_lower(std::string_view(end, text.data() + text.size()));
  std::erase(unit, ' ');
  const std::size_t prefix =
      unit.empty() ? std::string::npos : std::string_view("kmgt").find(unit[0]);
  if (prefix != std::string::npos) {
    unit.erase(0, 1);
    for (std::size_t i = 0; i <= prefix; ++i) bytes *= unit == "b" ? 1000 : 1024;
    if (unit == "i" || unit == "ib") unit.clear();
  }
  if ((unit.empty() || unit == "b") && bytes >= 0 && bytes < 0x1p63) {
    return static_cast<std::size_t>(bytes);
  }
  return std::nullopt;
}

}  // namespace pinfeed::detail
