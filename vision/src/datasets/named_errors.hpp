#pragma once

#include <string>
#include <string_view>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/detail/url.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {

/// Throws `error` again, with `name` before its text. It may be a URL with credentials.
[[noreturn]] inline void throw_with_name(const SampleError& error, std::string_view name) {
  throw SampleError(pinfeed::detail::printable(storage::without_secrets(name)) + ": " +
                    error.what());
}

}  // namespace pinfeed::vision::detail
