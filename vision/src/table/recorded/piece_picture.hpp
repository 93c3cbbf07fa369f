#pragma once

#include <cstdint>
#include <span>

#include <pinfeed/detail/lazy_picture.hpp>

namespace pinfeed::vision::detail {

/// Evenly spaced columns or rows, in either direction.
struct Walk {
  std::int64_t first = 0;
  std::int64_t step = 1;
  std::int64_t count = 1;
};

// These give the picture itself where they would change nothing.

LazyPicture walk_picture(const LazyPicture& picture, Walk columns, Walk rows);
LazyPicture choose_planes(const LazyPicture& picture, std::span<const int> channels);

}  // namespace pinfeed::vision::detail
