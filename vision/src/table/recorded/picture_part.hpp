#pragma once

#include <pinfeed/detail/lazy_picture.hpp>

#include "program/geometry.hpp"

namespace pinfeed::vision::detail {

/// The pixels of a crop, made from only those parts of its files that can reach it. `rect` lies in
/// the picture, and is not empty.
LazyPicture part_of(const LazyPicture& picture, Rect rect);

}  // namespace pinfeed::vision::detail
