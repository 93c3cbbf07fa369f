#pragma once

#include <fmt/format.h>

#include <type_traits>
#include <utility>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

// Errors and log lines whose arguments are made safe to print. For the libraries' own sources.

namespace pinfeed::detail {

/// Passes numbers on and makes texts printable, so that no message can forget to.
template <class T>
auto harmless(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (requires { value.native(); }) {
    return printable(value.native());
  } else {
    return printable(value);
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
  log(level, fmt::format(pattern, harmless(values)...));
}

}  // namespace pinfeed::detail
