#pragma once

#include <pinfeed/rng.hpp>
#include <pinfeed/vision/transform.hpp>

#include "ops/view_plan.hpp"

// torchvision's arithmetic for sizes and crops. The order of the draws is part of what a seed
// means, so it must stay as it is.

namespace pinfeed::vision::detail {

Size resized_size(const Resize& step, Size image);
Rect choose_crop(const CenterCrop& step, Size image);
Rect choose_crop(const RandomResizedCrop& step, Size image, Rng& rng);
Rect choose_crop(const RandomCrop& step, Size image, Rng& rng);

}  // namespace pinfeed::vision::detail
