#pragma once

#include <bit>
#include <cstdint>

#include "program/portable.hpp"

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

/// Clamps, and then truncates.
template <class Real>
PINFEED_HD int to_byte(Real value) {
  return clamp_to(static_cast<int>(value), 0, 255);
}

/// Pillow's Image.blend, which every enhancer ends with. The factor is at most kMaxFactor.
PINFEED_HD int blend(int base, int level, float factor) {
  return to_byte(static_cast<float>(base) + factor * static_cast<float>(level - base));
}
/// Keeps a blend within an int.
inline constexpr double kMaxFactor = 1e6;

/// A whole image, for an operation that reads other pixels than the one it makes.
struct PixelGrid {
  const Pixel* pixels;
  int stride;
  int width;
  int height;
  /// The program's.
  const std::int32_t* tables;
  // The program's second input.
  const Pixel* other_pixels = nullptr;
  int other_stride = 0;
  int other_width = 0;
  int other_height = 0;

  PINFEED_HD PixelGrid other() const {
    return {other_pixels, other_stride, other_width, other_height, tables};
  }
  PINFEED_HD Pixel at(int x, int y) const { return pixels[std::ptrdiff_t{y} * stride + x]; }
  /// An image of one pixel has it everywhere.
  PINFEED_HD Pixel nearest(int x, int y) const {
    return at(smaller(x, width - 1), smaller(y, height - 1));
  }
  PINFEED_HD bool holds(int x, int y) const {
    return static_cast<unsigned>(x) < static_cast<unsigned>(width) &&
           static_cast<unsigned>(y) < static_cast<unsigned>(height);
  }
};

/// Adds up to 257 pixels, with two channels to an addition.
class ChannelSums {
 public:
  PINFEED_HD void add(Pixel pixel, std::uint32_t times = 1) {
    red_and_blue_ += (pixel & 0xff00ff) * times;
    green_ += byte_of(pixel, 1) * times;
  }
  PINFEED_HD std::uint32_t operator[](int channel) const {
    return channel == 1 ? green_ : channel == 0 ? red_and_blue_ & 0xffff : red_and_blue_ >> 16;
  }

 private:
  std::uint32_t red_and_blue_ = 0;
  std::uint32_t green_ = 0;
};

/// The pixel whose channel c is level(c).
template <class Level>
PINFEED_HD Pixel make_pixel(const Level& level) {
  return rgb_pixel(level(0), level(1), level(2));
}

}  // namespace pinfeed::vision::detail
