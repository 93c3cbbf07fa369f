#pragma once

#include <bit>
#include <cstdint>

#include "ops/portable.hpp"

namespace pinfeed::vision::detail {

/// Red, green, blue and a byte that means nothing, in memory order. Grey repeats its value.
using Pixel = std::uint32_t;
static_assert(std::endian::native == std::endian::little);

PINFEED_HD constexpr Pixel rgb_pixel(unsigned red, unsigned green, unsigned blue) noexcept {
  return red | green << 8 | blue << 16;
}
PINFEED_HD constexpr Pixel grey_pixel(unsigned value) noexcept { return value * 0x010101U; }
PINFEED_HD constexpr std::uint8_t channel_of(Pixel pixel, int channel) noexcept {
  return static_cast<std::uint8_t>(pixel >> (8 * channel));
}

/// Pillow's "L".
PINFEED_HD int grey_level(Pixel pixel) {
  const int sum = byte_of(pixel, 0) * 19595 + byte_of(pixel, 1) * 38470 + byte_of(pixel, 2) * 7471;
  return (sum + 0x8000) >> 16;
}
PINFEED_HD Pixel to_grey(Pixel pixel) { return grey_pixel(grey_level(pixel)); }

}  // namespace pinfeed::vision::detail
