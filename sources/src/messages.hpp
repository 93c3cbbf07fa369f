#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>

#include <pinfeed/detail/messages.hpp>

namespace pinfeed::sources {

using detail::fail;
using detail::report;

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
