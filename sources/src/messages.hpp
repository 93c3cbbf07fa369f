#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/url_messages.hpp>

namespace pinfeed::sources {

using detail::option;
using storage::fail;
using storage::report;

inline void check_index(std::size_t index, std::size_t size) {
  if (index >= size) fail("there is no sample {} in a data set of {}.", index, size);
}

/// `text` in quotes, cut short if it is long.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 120;
  // First, since a password that is cut off no longer looks like one.
  const std::string open = storage::without_secrets(text);
  return fmt::format("\"{}{}\"", open.substr(0, kLongest), open.size() > kLongest ? "..." : "");
}

/// Throws "`place`: `pattern`". The pattern names options in backticks, and shows texts as
/// excerpts.
template <class... Values>
[[noreturn]] void fail_in(std::string_view place, std::string_view pattern,
                          const Values&... values) {
  [[maybe_unused]] const auto shown = [](const auto& value) {
    if constexpr (requires { excerpt(value); }) {
      return detail::printable(excerpt(value));
    } else {
      return value;
    }
  };
  throw Error(detail::printable(storage::without_secrets(place)) + ": " +
              fmt::format(fmt::runtime(detail::with_options(pattern)), shown(values)...));
}

/// "a, b, c and 7 more".
template <class Texts>
std::string listed(const Texts& texts, std::size_t most = 12) {
  std::string result;
  std::size_t count = 0;
  for (const auto& text : texts) {
    if (count == most) return fmt::format("{} and {} more", result, texts.size() - most);
    if (count++ > 0) result += ", ";
    result += storage::is_url(text) ? storage::public_path(text) : std::string(text);
  }
  return result;
}

}  // namespace pinfeed::sources
