#pragma once

#include <cmath>

#include "program/geometry.hpp"
#include "program/portable.hpp"

// Where torch's interpolate differs from Pillow's resize, as its AVX2 and AVX-512 code has it.

namespace pinfeed::vision::detail {

PINFEED_HD bool is_torch(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::torch || arithmetic == Arithmetic::torch_without_antialias;
}

PINFEED_HD bool is_nearest(Interpolation filter) {
  return filter == Interpolation::nearest || filter == Interpolation::nearest_exact;
}

/// The source of pixel `at`, along an axis that goes from `in` pixels to `out`. `both_sides` is the
/// result's height plus its width, by which torch chooses between two loops.
PINFEED_HD int torch_nearest(int at, int in, int out, bool is_exact, int both_sides) {
  const float scale = static_cast<float>(in) / static_cast<float>(out);
  const float place = static_cast<float>(at) + (is_exact ? 0.5F : 0);
  const float source =
      is_exact && both_sides > 128 ? fmaf(scale, place, -0.5F) + 0.5F : scale * place;
  return smaller(static_cast<int>(source), in - 1);
}

/// The two or four taps of one pixel without antialiasing. They may lie past the edges.
template <class Real>
class NarrowTaps {
 public:
  /// `place` counts from the centre of the first source pixel.
  PINFEED_HD NarrowTaps(Real place, int in, bool is_cubic) : is_cubic_(is_cubic) {
    if (!is_cubic) place = larger<Real>(place, 0);
    left_ = smaller(static_cast<int>(floorf(static_cast<float>(place))), in - 1);
    fraction_ = smaller<Real>(larger<Real>(place - static_cast<Real>(left_), 0), 1);
  }

  PINFEED_HD int first() const { return left_ - (is_cubic_ ? 1 : 0); }
  PINFEED_HD int end() const { return left_ + (is_cubic_ ? 3 : 2); }

  PINFEED_HD Real weight(int tap) const {
    const Real offset = static_cast<Real>(tap - left_) - fraction_;
    const Real x = offset < 0 ? -offset : offset;
    if (!is_cubic_) return 1 - x;
    if (x < 1) return (Real{1.25} * x - Real{2.25}) * x * x + 1;
    return ((Real{3.75} - Real{0.75} * x) * x - 6) * x + 3;
  }

 private:
  bool is_cubic_;
  int left_;
  Real fraction_;
};

/// The most bits of fraction, up to `most`, with which a weight fits in torch's 16 bits.
PINFEED_HD int torch_weight_bits(double weight, int most) {
  int bits = 0;
  while (bits < most && static_cast<int>(0.5 + weight * (2 << bits)) < 1 << 15) ++bits;
  return bits;
}

}  // namespace pinfeed::vision::detail
