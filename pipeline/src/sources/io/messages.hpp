#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

namespace pinfeed::sources {

/// Passes numbers on and makes texts printable, so that no message can forget to.
template <class T>
auto harmless(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (requires { value.native(); }) {
    return detail::printable(value.native());
  } else {
    return detail::printable(value);
  }
}

template <class... Values>
using Pattern = fmt::format_string<decltype(harmless(std::declval<const Values&>()))...>;

template <class Kind = Error, class... Values>
[[noreturn]] void fail(Pattern<Values...> pattern, const Values&... values) {
  throw Kind(fmt::format(pattern, harmless(values)...));
}

template <class... Values>
void report(LogLevel level, Pattern<Values...> pattern, const Values&... values) {
  detail::log(level, fmt::format(pattern, harmless(values)...));
}

inline void check_index(std::size_t index, std::size_t size) {
  if (index >= size) fail("there is no sample {} in a data set of {}.", index, size);
}

/// `text` in quotes, cut short if it is long.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  return fmt::format("\"{}{}\"", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

/// "a, b, c and 7 more".
template <class Texts>
std::string listed(const Texts& texts, std::size_t most = 12) {
  std::string result;
  std::size_t count = 0;
  for (const auto& text : texts) {
    if (count == most) return fmt::format("{} and {} more", result, texts.size() - most);
    if (count++ > 0) result += ", ";
    result += text;
  }
  return result;
}

}  // namespace pinfeed::sources
