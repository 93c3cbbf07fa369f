#pragma once

#include <span>

#include "program/pixel.hpp"

// cv2.cvtColor between sRGB and Lab, which for bytes is all in whole numbers. `red` is the channel
// that holds red, and `curves` tells where the operation's own curves() are in the tables.

namespace pinfeed::vision::detail::opencv {

/// A row of a matrix with 12 bits of fraction times a colour, rounded to `bits` fewer.
PINFEED_HD int weigh_colour(const std::array<int, 3>& colour, int a, int b, int c, int bits) {
  return (a * colour[0] + b * colour[1] + c * colour[2] + (1 << (bits - 1))) >> bits;
}

struct ToLabOp {
  static constexpr bool kIsHeavy = true;
  static constexpr int kWhite = 8 * 255;
  int red;
  int curves;

  /// The light of each level, and then Lab's root of each light up to kWhite, in 32768ths.
  static std::span<const std::int32_t> make_curves();

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel in = image.at(x, y);
    const std::int32_t* light = image.tables + curves;
    const std::int32_t* root = light + 256;
    const std::array<int, 3> rgb{light[byte_of(in, red)], light[byte_of(in, 1)],
                                 light[byte_of(in, 2 - red)]};
    const int fx = root[weigh_colour(rgb, 1777, 1541, 778, 12)];
    const int fy = root[weigh_colour(rgb, 871, 2929, 296, 12)];
    const int fz = root[weigh_colour(rgb, 73, 448, 3575, 12)];
    const auto level = [](int scaled) { return clamp_byte((scaled + (1 << 14)) >> 15); };
    return rgb_pixel(level(296 * fy - 1336934), level(500 * (fx - fy) + (128 << 15)),
                     level(200 * (fy - fz) + (128 << 15)));
  }
};

struct FromLabOp {
  static constexpr bool kIsHeavy = true;
  static constexpr int kOne = 1 << 14;
  static constexpr int kLights = 4096;
  int red;
  int curves;

  /// Y for each lightness, then its root for each, and then the level of each of kLights.
  static std::span<const std::int32_t> make_curves();

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel in = image.at(x, y);
    const std::int32_t* table = image.tables + curves;
    const int fy = table[256 + byte_of(in, 0)];
    const int a = ((268435 * byte_of(in, 1) + 128) >> 13) - 4194;
    const int b = ((41943 * byte_of(in, 2) + 16) >> 9) - 10484;
    const auto cube = [](int f) {
      return f <= 3390 ? f * 108 / 841 - 290 : f * f / kOne * f / kOne;
    };
    const std::array<int, 3> xyz{cube(fy + a), table[byte_of(in, 0)], cube(fy - b)};
    const auto level = [&](int of_x, int of_y, int of_z) {
      return table[512 + clamp_to(weigh_colour(xyz, of_x, of_y, of_z, 14), 0, kLights - 1)];
    };
    const int r = level(12615, -6296, -2223);
    const int blue = level(217, -836, 4715);
    return rgb_pixel(red == 0 ? r : blue, level(-3773, 7684, 185), red == 0 ? blue : r);
  }
};

}  // namespace pinfeed::vision::detail::opencv
