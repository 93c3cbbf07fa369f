#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/url_messages.hpp>

namespace pinfeed::storage {

/// The first of these environment variables that is not empty.
inline std::string text_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

inline int number_variable(const char* name, int usual, int least, int most) {
  const std::string text = text_variable({name});
  const int number = text.empty() ? usual : detail::parse_number<int>(text).value_or(least - 1);
  if (number < least || number > most) {
    fail("{} is \"{}\".\n  Set it to a whole number from {} to {}.", name, text, least, most);
  }
  return number;
}

inline std::optional<std::size_t> size_variable(const char* name) {
  const std::string text = text_variable({name});
  if (text.empty()) return std::nullopt;
  if (const auto bytes = detail::parse_bytes(text)) return bytes;
  fail("{} is \"{}\".\n  Set it to a size such as 512MiB or 24GiB.", name, text);
}

}  // namespace pinfeed::storage
