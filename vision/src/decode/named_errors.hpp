#pragma once

#include <string>
#include <string_view>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/detail/unsupported_image.hpp>
#include <pinfeed/detail/url.hpp>

namespace pinfeed::vision::detail {

/// Throws `error` again, with `name` before its text. It may be a URL with credentials.
[[noreturn]] inline void throw_with_name(const SampleError& error, std::string_view name) {
  const std::string text =
      pinfeed::detail::printable(storage::without_secrets(name)) + ": " + error.what();
  if (dynamic_cast<const UnsupportedImage*>(&error) != nullptr) throw UnsupportedImage(text);
  throw SampleError(text);
}

/// Leaves the error of a file without a name as it is.
template <class Work>
auto on_file_named(std::string_view name, Work work) {
  try {
    return work();
  } catch (const SampleError& error) {
    if (name.empty()) throw;
    throw_with_name(error, name);
  }
}

}  // namespace pinfeed::vision::detail
