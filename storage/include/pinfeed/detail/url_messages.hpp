#pragma once

#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/url.hpp>

// As in messages.hpp, for code whose paths may be URLs with credentials in them.

namespace pinfeed::storage {

template <class Kind = Error, class... Values>
[[noreturn]] void fail(detail::Pattern<Values...> pattern, const Values&... values) {
  throw Kind(without_secrets(fmt::format(pattern, detail::harmless(values)...)));
}

template <class... Values>
void report(LogLevel level, detail::Pattern<Values...> pattern, const Values&... values) {
  detail::log(level, without_secrets(fmt::format(pattern, detail::harmless(values)...)));
}

}  // namespace pinfeed::storage
