#pragma once

#include "program/ops/opencv/saturate.hpp"

// cv2.cvtColor and addWeighted. `red` is the channel that holds red: 0, or 2 for BGR.
//
// They are light work, but as a ColourOp or in the light kernel they would make that spill.

namespace pinfeed::vision::detail::opencv {

struct GreyOp {
  static constexpr bool kIsHeavy = true;
  int red;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel in = image.at(x, y);
    const int sum = 9798 * byte_of(in, red) + 19235 * byte_of(in, 1) + 3735 * byte_of(in, 2 - red);
    return grey_pixel((sum + 16384) >> 15);
  }
};

/// Hues go up to 179.
struct ToHsvOp {
  static constexpr bool kIsHeavy = true;
  int red;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel in = image.at(x, y);
    const int r = byte_of(in, red);
    const int g = byte_of(in, 1);
    const int b = byte_of(in, 2 - red);
    const int value = larger(r, larger(g, b));
    const int range = value - smaller(r, smaller(g, b));
    // A divisor of 0 comes only with a dividend of 0.
    const auto scaled = [](int dividend, float scale, int divisor) {
      return (dividend * nearest_int(scale * 4096 / static_cast<float>(larger(divisor, 1))) +
              2048) >>
             12;
    };
    const int sixths = value == r ? g - b : value == g ? b - r + 2 * range : r - g + 4 * range;
    const int hue = scaled(sixths, 30, range);
    return rgb_pixel(hue < 0 ? hue + 180 : hue, scaled(range, 255, value), value);
  }
};

struct FromHsvOp {
  static constexpr bool kIsHeavy = true;
  int red;
  /// The first column that OpenCV leaves to scalar code, which rounds. Its vectors truncate.
  int tail;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel in = image.at(x, y);
    const float hue = real_level(in, 0) * (6.F / 180);
    const float saturation = real_level(in, 1) * (1.F / 255);
    const float value = real_level(in, 2) * (1.F / 255);
    const auto whole = static_cast<int>(hue);
    const float part = hue - static_cast<float>(whole);
    const int sixth = whole < 6 ? whole : whole - 6;
    const bool falls = (sixth & 1) != 0;
    const auto level = [&](float share) {
      const float real = value * share * 255;
      const float rounded = rintf(real);
      return static_cast<int>(x < tail ? real : rounded);
    };
    const int high = level(1);
    const int low = level(1 - saturation);
    const int middle = level(fmaf(-saturation, falls ? part : 1 - part, 1));
    // Red leads in sixths 5 and 0, and then green and blue for two each.
    const Pixel red_first = falls ? rgb_pixel(high, low, middle) : rgb_pixel(high, middle, low);
    const int turn = sixth == 5 ? 0 : 8 * ((sixth + 1) >> 1);
    const Pixel rgb = red_first << turn | red_first >> (24 - turn);
    return rgb_pixel(byte_of(rgb, red), byte_of(rgb, 1), byte_of(rgb, 2 - red));
  }
};

/// Of the image and the program's second input. Each weight is at most kMaxFactor.
struct AddWeightedOp {
  static constexpr bool kIsHeavy = true;
  float alpha;
  float beta;
  float gamma;
  /// Of the whole image, as one row.
  Tail tail;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel first = image.at(x, y);
    const Pixel second = image.other().at(x, y);
    return make_pixel([&](int c) {
      const float a = real_level(first, c);
      const float b = real_level(second, c);
      return saturate(tail.holds(y * image.width + x, c) ? fmaf(a, alpha, b * beta) + gamma
                                                         : fmaf(a, alpha, fmaf(b, beta, gamma)));
    });
  }
};

}  // namespace pinfeed::vision::detail::opencv
