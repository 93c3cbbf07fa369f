#pragma once

#include "steps/augmentations.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandAugment> {
  static constexpr std::string_view kSignature =
      "RandAugment(num_ops, magnitude, num_magnitude_bins, interpolation, fill, as_torchvision_v2)";

  static void check(const RandAugment& step, StepChecker& check) {
    check.between("num_ops", step.num_ops, 0, 100);
    check.between("num_magnitude_bins", step.num_magnitude_bins, 2, AugmentationSpace::kMaxBins);
    check.between("magnitude", step.magnitude, 0, step.num_magnitude_bins - 1);
    check.warp(step.interpolation, step.fill);
  }

  static void draw(const RandAugment& step, ViewDrawer& view) {
    const AugmentationSpace space{step.num_magnitude_bins, false, step.interpolation, step.fill,
                                  step.as_torchvision_v2};
    Rng rng = view.fork();
    for (int i = 0; i < step.num_ops; ++i) {
      const Augmentation kind = choose_augmentation(rng);
      space.apply(view, kind, step.magnitude, has_sign(kind) && rng.below(2) == 1);
    }
  }
};

}  // namespace pinfeed::vision::detail
