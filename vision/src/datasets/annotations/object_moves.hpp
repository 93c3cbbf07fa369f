#pragma once

#include <span>

#include <pinfeed/vision/annotations.hpp>

#include "steps/move.hpp"

// torchvision v2's arithmetic for BoundingBoxes and KeyPoints. `size` is what the moves end with.

namespace pinfeed::vision::detail {

/// Moves the object's box in place, and writes its keypoints to `points`, which may be more.
/// Returns whether it is still there: with a box of a pixel or more a side, or a visible keypoint.
bool move_object(Object& object, std::span<const Move> moves, Size size,
                 std::span<Keypoint> points);

}  // namespace pinfeed::vision::detail
