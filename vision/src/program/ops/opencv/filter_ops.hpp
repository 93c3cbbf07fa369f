#pragma once

#include "program/ops/opencv/saturate.hpp"

// cv2.medianBlur, filter2D and sepFilter2D. Each reads an image that has its border already, so the
// taps of (x, y) begin there. Weights are floats in the tables.

namespace pinfeed::vision::detail::opencv {

struct MedianOp {
  static constexpr bool kIsHeavy = true;
  /// So that a byte can count the taps.
  static constexpr int kMostTaps = 15;
  Size size;
  /// Along each side.
  int taps;

  /// Finds the highest level that most taps reach, bit by bit.
  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    Pixel found = 0;
    for (unsigned bit = 128; bit > 0; bit /= 2) {
      const Pixel tried = found | grey_pixel(bit);
      // A channel's difference keeps the bit above it unless it borrows.
      ChannelSums reaching;
      for (int j = 0; j < taps; ++j) {
        for (int i = 0; i < taps; ++i) {
          const Pixel tap = image.at(x + i, y + j);
          const Pixel red_and_blue = ((tap & 0xff00ff) | 0x1000100) - (tried & 0xff00ff);
          const Pixel green = ((tap & 0xff00) | 0x10000) - (tried & 0xff00);
          reaching.add(((red_and_blue & 0x1000100) | (green & 0x10000)) >> 8);
        }
      }
      const auto half = static_cast<unsigned>(taps * taps / 2);
      found |= make_pixel([&](int c) { return reaching[c] > half ? bit : 0; });
    }
    return found;
  }
};

using FloatSums = std::array<float, 3>;

/// OpenCV's vectors fuse the product and the sum. Its scalar code, for a row's tail, does not.
template <class Value>
PINFEED_HD void add_weighed(FloatSums& sums, const Value& value, const std::int32_t* weight,
                            Tail tail, int x) {
  const auto factor = load<float>(weight);
  PINFEED_UNROLL
  for (int c = 0; c < 3; ++c)
    sums[c] = tail.holds(x, c) ? value(c) * factor + sums[c] : fmaf(value(c), factor, sums[c]);
}

struct FilterOp {
  static constexpr bool kIsHeavy = true;
  Size size;
  Size taps;
  /// Row by row.
  int weights;
  Tail tail;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    FloatSums sums{};
    const std::int32_t* weight = image.tables + weights;
    for (int j = 0; j < taps.height; ++j) {
      for (int i = 0; i < taps.width; ++i) {
        const Pixel tap = image.at(x + i, y + j);
        const auto level = [tap](int c) { return real_level(tap, c); };
        add_weighed(sums, level, weight++, tail, x);
      }
    }
    return make_pixel([&](int c) { return saturate(sums[c]); });
  }
};

struct SeparableFilterOp {
  static constexpr bool kIsHeavy = true;
  Size size;
  Size taps;
  /// All of x's, and then all of y's.
  int weights;
  Tail tail_across;
  Tail tail_down;
  /// Whether y's weights are, so that OpenCV adds the rows in pairs, from the middle outwards.
  bool is_symmetric;

  PINFEED_HD FloatSums across(const PixelGrid& image, int x, int y) const {
    FloatSums sums{};
    for (int i = 0; i < taps.width; ++i) {
      const Pixel tap = image.at(x + i, y);
      const auto level = [tap](int c) { return real_level(tap, c); };
      add_weighed(sums, level, image.tables + (weights + i), tail_across, x);
    }
    return sums;
  }

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    return down(image, x, [&](int j) { return across(image, x, y + j); });
  }

  /// `row_of` gives across() for each tap.
  template <class Row>
  PINFEED_HD Pixel down(const PixelGrid& image, int x, const Row& row_of) const {
    const int first = is_symmetric ? taps.height / 2 : 0;
    FloatSums sums{};
    for (int j = first; j < taps.height; ++j) {
      const FloatSums row = row_of(j);
      const FloatSums mirrored = is_symmetric && j > first ? row_of(2 * first - j) : FloatSums{};
      const auto both = [&](int c) { return row[c] + mirrored[c]; };
      add_weighed(sums, both, image.tables + (weights + taps.width + j), tail_down, x);
    }
    return make_pixel([&](int c) { return saturate(sums[c]); });
  }
};

}  // namespace pinfeed::vision::detail::opencv
