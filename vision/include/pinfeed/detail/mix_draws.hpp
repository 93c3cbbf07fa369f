#pragma once

#include <cstdint>

#include <pinfeed/rng.hpp>
#include <pinfeed/vision/mixing.hpp>
#include <pinfeed/vision/steps.hpp>

namespace pinfeed::vision::detail {

enum class MixKind : std::uint8_t { none, mixup, cutmix };

/// What is drawn once for a batch.
struct MixDraws {
  MixKind kind = MixKind::none;
  /// Each image's own share. Cutmix's box only comes near it.
  float lambda = 1;
  /// Of cutmix's box.
  int centre_x = 0;
  int centre_y = 0;
};

/// Part of the resume format: the same on every machine, whatever its standard library.
MixDraws draw_mix(const Mixing& mixing, Size image, Rng rng);

}  // namespace pinfeed::vision::detail
