#pragma once

#include "steps/augmentations.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<TrivialAugmentWide> {
  static constexpr std::string_view kSignature =
      "TrivialAugmentWide(num_magnitude_bins, interpolation, fill, as_torchvision_v2)";

  static void check(const TrivialAugmentWide& step, StepChecker& check) {
    check.between("num_magnitude_bins", step.num_magnitude_bins, 2, AugmentationSpace::kMaxBins);
    check.warp(step.interpolation, step.fill);
  }

  static void draw(const TrivialAugmentWide& step, ViewDrawer& view) {
    const AugmentationSpace space{step.num_magnitude_bins, true, step.interpolation, step.fill,
                                  step.as_torchvision_v2};
    Rng rng = view.fork();
    const Augmentation kind = choose_augmentation(rng);
    const int bin = has_magnitude(kind) ? static_cast<int>(rng.below(space.bins)) : 0;
    space.apply(view, kind, bin, has_sign(kind) && rng.below(2) == 1);
  }
};

}  // namespace pinfeed::vision::detail
