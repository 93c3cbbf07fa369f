#pragma once

#include "program/ops/pillow/border_ops.hpp"

namespace pinfeed::vision::detail::opencv {

/// cv2.blur and GaussianBlur: whole weights along both axes, and one rounding at the end.
struct BlurOp {
  static constexpr bool kIsHeavy = true;
  Size taps;
  /// Where they are in the tables: all of x's, and then all of y's.
  int weights;
  std::uint32_t bias;
  std::uint32_t divisor;
  /// Not a constant one.
  PaddingMode border;

  using Sums = std::array<std::uint32_t, 3>;

  /// Row `y`, which may lie past an edge, weighed around column `x`.
  PINFEED_HD Sums across(const PixelGrid& image, int x, int y) const {
    y = fold_into(y, image.height, border);
    // No row's weights add up to more than 256.
    ChannelSums sums;
    for (int tap = 0; tap < taps.width; ++tap) {
      sums.add(image.at(fold_into(x - taps.width / 2 + tap, image.width, border), y),
               image.tables[weights + tap]);
    }
    return {sums[0], sums[1], sums[2]};
  }

  /// `Count` pixels below each other, which share most of their rows.
  template <int Count>
  PINFEED_HD std::array<Pixel, Count> column(const PixelGrid& image, int x, int y) const {
    const std::int32_t* down = image.tables + (weights + taps.width);
    std::array<Sums, Count> sums{};
    for (int row = 0; row < taps.height + Count - 1; ++row) {
      const Sums line = across(image, x, y - taps.height / 2 + row);
      PINFEED_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (row < i || row - i >= taps.height) continue;
        PINFEED_UNROLL
        for (int c = 0; c < 3; ++c) sums[i][c] += down[row - i] * line[c];
      }
    }
    std::array<Pixel, Count> pixels;
    PINFEED_UNROLL
    for (int i = 0; i < Count; ++i) pixels[i] = finish(sums[i]);
    return pixels;
  }

  PINFEED_HD Pixel finish(const Sums& sums) const {
    return make_pixel([&](int c) { return (sums[c] + bias) / divisor; });
  }

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    return column<1>(image, x, y)[0];
  }
};

}  // namespace pinfeed::vision::detail::opencv
