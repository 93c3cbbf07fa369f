#pragma once

#include "program/pixel.hpp"

// Operations that are a function of one pixel.

namespace pinfeed::vision::detail {

/// With a factor of 0 it makes the image grey.
struct SaturationOp {
  float factor;

  PINFEED_HD Pixel pixel(Pixel in) const {
    const int grey = grey_level(in);
    return make_pixel([&](int c) { return blend(grey, byte_of(in, c), factor); });
  }
};

/// To Pillow's 8-bit hue, saturation and value.
struct ToHsvOp {
  PINFEED_HD static Pixel pixel(Pixel in) {
    const int red = byte_of(in, 0);
    const int green = byte_of(in, 1);
    const int blue = byte_of(in, 2);
    const int value = larger(red, larger(green, blue));
    const int range = value - smaller(red, smaller(green, blue));
    if (range == 0) return rgb_pixel(0, 0, value);
    const int saturation =
        static_cast<int>(255.0 * (static_cast<float>(range) / static_cast<float>(value)));
    const int hue = red == value     ? hue_of(0, green, blue, value, range)
                    : green == value ? hue_of(2, blue, red, value, range)
                                     : hue_of(4, red, green, value, range);
    return rgb_pixel(hue, saturation, value);
  }

 private:
  /// `sixths` is the hue of the highest channel. The two others pull it forwards and backwards.
  PINFEED_HD static int hue_of(int sixths, int next, int previous, int value, int range) {
    // Pillow adds two quotients, but that of the lowest channel is 1.
    const float middle =
        static_cast<float>(value - larger(next, previous)) / static_cast<float>(range);
    const float sum = previous <= next ? static_cast<float>(sixths + 1) - middle
                                       : static_cast<float>(sixths - 1) + middle;
    // Pillow divides by 6. For these sums the product rounds to the same float.
    const double turns = sum * (1.0 / 6) + 1;
    return static_cast<int>(255.0 * static_cast<float>(turns < 1 ? turns : turns - 1));
  }
};

struct FromHsvOp {
  PINFEED_HD static Pixel pixel(Pixel in) {
    const int hue = byte_of(in, 0);
    const int saturation = byte_of(in, 1);
    const int value = byte_of(in, 2);
    const auto dimmed = [&](int part) {
      return static_cast<std::uint32_t>(value * (65025 - saturation * part) + 32512) / 65025;
    };
    const int sixth = 6 * hue / 255;
    const int part = 6 * hue - 255 * sixth;
    const std::uint32_t low = dimmed(255);
    const std::uint32_t middle = dimmed(sixth % 2 == 1 ? part : 255 - part);
    // Red leads in sixths 5 and 0, and then green and blue for two each.
    const Pixel red_first =
        sixth % 2 == 0 ? rgb_pixel(value, middle, low) : rgb_pixel(value, low, middle);
    const int turn = 8 * ((sixth + 1) / 2 % 3);
    return (red_first << turn | red_first >> (24 - turn)) & 0xffffff;
  }
};

/// Goes to HSV and back, which changes a pixel even with a shift of 0.
struct HueOp {
  /// Added to the hue, modulo 256.
  int shift;

  PINFEED_HD Pixel pixel(Pixel in) const {
    const Pixel hsv = ToHsvOp::pixel(in);
    return FromHsvOp::pixel((hsv & 0xffff00) | ((hsv + shift) & 255));
  }
};

}  // namespace pinfeed::vision::detail
