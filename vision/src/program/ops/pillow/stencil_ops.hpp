#pragma once

#include <cmath>

#include "program/ops/pillow/border_ops.hpp"

// Operations that read a pixel's neighbours.

namespace pinfeed::vision::detail {

/// Blends with Pillow's SMOOTH filter, which leaves the outermost pixels as they are.
struct SharpnessOp {
  float factor;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel centre = image.at(x, y);
    if (x == 0 || y == 0 || x == image.width - 1 || y == image.height - 1) return centre;
    ChannelSums sums;
    sums.add(centre, 4);
    PINFEED_UNROLL
    for (int i = 0; i < 9; ++i) sums.add(image.at(x - 1 + i % 3, y - 1 + i / 3));
    return make_pixel([&](int c) {
      return blend(static_cast<int>((sums[c] + 6) / 13), byte_of(centre, c), factor);
    });
  }
};

/// Pillow's ImageFilter.Kernel, which leaves a border of its radius as it is.
struct KernelOp {
  int radius;
  /// Where the weights are in the tables, as floats, from the lowest row.
  int weights;
  float offset;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    if (smaller(x, y) < radius || x >= image.width - radius || y >= image.height - radius)
      return image.at(x, y);
    const std::int32_t* weight = image.tables + weights;
    std::array<float, 3> sums{offset + 0.5F, offset + 0.5F, offset + 0.5F};
    PINFEED_NO_UNROLL
    for (int row = y + radius; row >= y - radius; --row) {
      std::array<float, 3> line{};
      PINFEED_NO_UNROLL
      for (int column = x - radius; column <= x + radius; ++column, ++weight) {
        const Pixel pixel = image.at(column, row);
        PINFEED_UNROLL
        for (int c = 0; c < 3; ++c)
          line[c] += static_cast<float>(byte_of(pixel, c)) * load<float>(weight);
      }
      PINFEED_UNROLL
      for (int c = 0; c < 3; ++c) sums[c] += line[c];
    }
    return make_pixel([&](int c) { return to_byte(sums[c]); });
  }
};

/// Image.reduce: the mean of each block, of which the last in a row or column may be smaller.
struct ReduceOp {
  Size size;
  Size block;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const int columns = smaller(block.width, image.width - x * block.width);
    const int rows = smaller(block.height, image.height - y * block.height);
    const auto count = static_cast<std::uint32_t>(columns * rows);
    std::array<std::uint32_t, 3> sums{count / 2, count / 2, count / 2};
    PINFEED_NO_UNROLL
    for (int row = 0; row < rows; ++row) {
      PINFEED_NO_UNROLL
      for (int column = 0; column < columns; ++column) {
        const Pixel pixel = image.at(x * block.width + column, y * block.height + row);
        PINFEED_UNROLL
        for (int c = 0; c < 3; ++c) sums[c] += byte_of(pixel, c);
      }
    }
    const auto reciprocal = static_cast<std::uint32_t>(0x1p24F / static_cast<float>(count));
    return make_pixel([&](int c) { return sums[c] * reciprocal >> 24; });
  }
};

/// One of the six passes of Pillow's Gaussian blur: a box of whole pixels, and a part of the next.
struct BoxBlurOp {
  /// The most that ChannelSums can hold is a little more.
  static constexpr double kMaxSigma = 100;

  bool vertical;
  int radius;
  /// In 24 bits of fraction.
  std::uint32_t weight;
  std::uint32_t edge_weight;

  static BoxBlurOp for_sigma(float sigma, bool vertical) {
    const float variance = sigma * sigma / 3;
    const auto length = static_cast<float>(std::sqrt(12.0 * variance + 1));
    const float whole = std::floor((length - 1) / 2);
    const float reach = whole + (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                                    (6 * (variance - (whole + 1) * (whole + 1)));
    return for_reach(reach, vertical);
  }

  static BoxBlurOp for_reach(float reach, bool vertical) {
    const auto radius = static_cast<int>(reach);
    const auto weight = static_cast<std::uint32_t>(0x1p24F / (2 * reach + 1));
    return {vertical, radius, weight, ((1U << 24) - (2 * radius + 1) * weight) / 2};
  }

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel* line =
        vertical ? image.pixels + x : image.pixels + std::ptrdiff_t{y} * image.stride;
    const std::ptrdiff_t step = vertical ? image.stride : 1;
    const int centre = vertical ? y : x;
    const int last = (vertical ? image.height : image.width) - 1;
    const auto before = [&](int distance) { return line[step * larger(centre - distance, 0)]; };
    const auto after = [&](int distance) { return line[step * smaller(centre + distance, last)]; };
    ChannelSums box;
    ChannelSums edges;
    box.add(line[step * centre]);
    edges.add(before(radius + 1));
    edges.add(after(radius + 1));
    PINFEED_NO_UNROLL
    for (int distance = 1; distance <= radius; ++distance) {
      box.add(before(distance));
      box.add(after(distance));
    }
    return make_pixel(
        [&](int c) { return (box[c] * weight + edges[c] * edge_weight + (1U << 23)) >> 24; });
  }
};

/// torchvision's Gaussian blur: each row's weighted sum in floats, and then the sum of those.
struct ConvolveOp {
  int radius_x;
  int radius_y;
  /// Where the weights are in the tables, as floats: all of x's, and then all of y's.
  int weights;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    return column<1>(image, x, y)[0];
  }

  /// `Count` pixels below each other, which share most of their rows.
  template <int Count>
  PINFEED_HD std::array<Pixel, Count> column(const PixelGrid& image, int x, int y) const {
    const std::int32_t* across = image.tables + weights;
    const std::int32_t* down = across + (2 * radius_x + 1);
    std::array<std::array<float, 3>, Count> sums{};
    for (int row = 0; row < 2 * radius_y + Count; ++row) {
      const int from_y = fold_into(y - radius_y + row, image.height, PaddingMode::reflect);
      std::array<float, 3> line{};
      for (int tap = 0; tap <= 2 * radius_x; ++tap) {
        const Pixel pixel =
            image.at(fold_into(x - radius_x + tap, image.width, PaddingMode::reflect), from_y);
        PINFEED_UNROLL
        for (int c = 0; c < 3; ++c)
          line[c] += load<float>(across + tap) * static_cast<float>(byte_of(pixel, c));
      }
      PINFEED_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (row < i || row - i > 2 * radius_y) continue;
        PINFEED_UNROLL
        for (int c = 0; c < 3; ++c) sums[i][c] += load<float>(down + row - i) * line[c];
      }
    }
    std::array<Pixel, Count> pixels;
    PINFEED_UNROLL
    for (int i = 0; i < Count; ++i)
      pixels[i] = make_pixel([&](int c) { return to_byte(rintf(sums[i][c])); });
    return pixels;
  }
};

}  // namespace pinfeed::vision::detail
