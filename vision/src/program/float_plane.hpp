#pragma once

#include <cmath>

#include "program/pixel.hpp"
#include "program/rounding.hpp"

// A float plane is a picture with one number in each pixel: a float32 that is rounded to its top 24
// bits. Those are the colour bytes, so whatever moves pixels moves floats too, and black is 0.

namespace pinfeed::vision::detail {

/// Rounding a GPU's NaN would carry into its sign.
constexpr Pixel kPackedNan = 0x7fc000;

PINFEED_HD Pixel pack_float(float value) {
  return std::isnan(value) ? kPackedNan : (bits_of(value) + 0x80) >> 8;
}
PINFEED_HD float unpack_float(Pixel pixel) { return float_of(pixel << 8); }

}  // namespace pinfeed::vision::detail
