#pragma once

#include <array>
#include <optional>
#include <span>

#include <pinfeed/vision/annotations.hpp>

#include "steps/move.hpp"

// torchvision v2's arithmetic for BoundingBoxes and KeyPoints. `size` is what the moves end with.

namespace pinfeed::vision::detail {

/// Nothing if it ends with a side under one pixel, or was empty on the way.
std::optional<std::array<float, 4>> move_box(const std::array<float, 4>& box,
                                             std::span<const Move> moves, Size size);

Keypoint move_keypoint(Keypoint point, std::span<const Move> moves, Size size);

}  // namespace pinfeed::vision::detail
