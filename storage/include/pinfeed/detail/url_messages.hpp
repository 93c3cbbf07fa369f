#pragma once

#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/url.hpp>

// As in messages.hpp, for code whose paths may be URLs with credentials in them.

namespace pinfeed::storage {

/// Within a sentence, nothing would tell where a password or a query with a space in it ends.
template <class T>
auto shown(const T& value) {
  if constexpr (requires { value.native(); }) {
    return shown(value.native());
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    const UrlParts parts = split_url(value);
    const bool has_secret = is_url(value) && !(parts.user.empty() && parts.query.empty());
    return detail::printable(has_secret ? public_path(value) : std::string(value));
  }
}

template <class Kind = Error, class... Values>
[[noreturn]] void fail(detail::Pattern<Values...> pattern, const Values&... values) {
  throw Kind(without_secrets(fmt::format(pattern, shown(values)...)));
}

template <class... Values>
void report(LogLevel level, detail::Pattern<Values...> pattern, const Values&... values) {
  detail::log(level, without_secrets(fmt::format(pattern, shown(values)...)));
}

}  // namespace pinfeed::storage
