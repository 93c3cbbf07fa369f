#pragma once

#include <cmath>

#include "program/pixel.hpp"

namespace pinfeed::vision::detail::opencv {

/// Halves go to the even neighbour.
PINFEED_HD int nearest_int(float value) { return static_cast<int>(rintf(value)); }
PINFEED_HD int nearest_int(double value) { return static_cast<int>(rint(value)); }

/// The nearest byte. The value is within the range of an int.
PINFEED_HD std::uint32_t saturate(float value) { return clamp_byte(nearest_int(value)); }

PINFEED_HD float real_level(Pixel pixel, int channel) {
  return static_cast<float>(byte_of(pixel, channel));
}

/// OpenCV's vector loops leave the last bytes to scalar code, which may round differently.
struct Tail {
  std::int32_t first_byte;
  /// 1 or 3.
  std::int32_t channels;

  PINFEED_HD bool holds(int pixel, int channel) const {
    return (channels == 1 ? pixel : 3 * pixel + channel) >= first_byte;
  }
  int first_pixel() const { return first_byte / channels; }
};

}  // namespace pinfeed::vision::detail::opencv
