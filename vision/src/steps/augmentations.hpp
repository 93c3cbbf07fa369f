#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

/// What torchvision's three policies choose from, in the order of its tables.
enum class Augmentation {
  identity,
  shear_x,
  shear_y,
  translate_x,
  translate_y,
  rotate,
  brightness,
  color,
  contrast,
  sharpness,
  posterize,
  solarize,
  autocontrast,
  equalize,
  invert
};

/// RandAugment and TrivialAugmentWide never invert.
inline Augmentation choose_augmentation(Rng& rng) {
  return static_cast<Augmentation>(rng.below(static_cast<int>(Augmentation::invert)));
}
constexpr bool has_sign(Augmentation kind) {
  return kind != Augmentation::identity && kind <= Augmentation::sharpness;
}
constexpr bool has_magnitude(Augmentation kind) {
  return kind != Augmentation::identity && kind <= Augmentation::solarize;
}

/// How a policy turns a bin of magnitude into an operation.
struct AugmentationSpace {
  static constexpr int kMaxBins = 1000;

  int bins;
  /// TrivialAugmentWide's ranges.
  bool is_wide;
  Interpolation filter;
  Colour fill;
  bool as_v2;

  void apply(ViewDrawer& view, Augmentation kind, int bin, bool negative) const;
};

}  // namespace pinfeed::vision::detail
