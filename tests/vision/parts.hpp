#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include <pinfeed/rng.hpp>

#include "program/picture.hpp"

namespace pinfeed::vision::test {

inline detail::Rect random_part(Size size, Rng& rng) {
  const auto below = [&](int count) { return static_cast<int>(rng.below(count)); };
  detail::Rect part{below(size.width), below(size.height)};
  part.width = 1 + below(size.width - part.x);
  part.height = 1 + below(size.height - part.y);
  return part;
}

inline testing::AssertionResult agree_in(detail::Rect part, const detail::Picture& one,
                                         const detail::Picture& other) {
  for (int y = part.y; y < part.y + part.height; ++y) {
    const detail::Pixel* row = one.at(part.x, y);
    if (std::equal(row, row + part.width, other.at(part.x, y))) continue;
    return testing::AssertionFailure() << "row " << y << " of " << part.width << " x "
                                       << part.height << " at " << part.x << ", " << part.y;
  }
  return testing::AssertionSuccess();
}

}  // namespace pinfeed::vision::test
