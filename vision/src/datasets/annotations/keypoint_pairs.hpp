#pragma once

#include <span>

#include "datasets/annotations/coco.hpp"

namespace pinfeed::vision::detail {

/// Gives each object with keypoints its flip_indices: `given`, or else those that its category's
/// names show. Throws Error where they show none.
void pair_keypoints(CocoIndex& coco, std::span<const int> given);

}  // namespace pinfeed::vision::detail
