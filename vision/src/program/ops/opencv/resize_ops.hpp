#pragma once

#include "program/ops/opencv/saturate.hpp"

// cv2.resize. The host lists the taps of each column, and then those of each row, from `taps` on in
// the tables. A tap past an edge reads the edge.

namespace pinfeed::vision::detail::opencv {

/// Weights with 11 bits of fraction lie two to a word.
PINFEED_HD int weight_in(const std::int32_t* words, int number) {
  return static_cast<std::int16_t>(words[number / 2] >> (16 * (number % 2)));
}

struct LinearResizeOp {
  static constexpr bool kIsHeavy = true;
  /// The first tap, and both weights.
  static constexpr int kWords = 2;
  Size size;
  int taps;

  /// One row's part of a column, before the rows are weighed.
  PINFEED_HD static int across(int left, int right, const std::int32_t* column) {
    return (left * weight_in(column + 1, 0) + right * weight_in(column + 1, 1)) >> 4;
  }
  PINFEED_HD static int down(int upper, int lower, const std::int32_t* row) {
    return ((upper * weight_in(row + 1, 0) >> 16) + (lower * weight_in(row + 1, 1) >> 16) + 2) >> 2;
  }

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const std::int32_t* column = image.tables + (taps + kWords * x);
    const std::int32_t* row = image.tables + (taps + kWords * (size.width + y));
    const int right = smaller(column[0] + 1, image.width - 1);
    const int top = larger(row[0], 0);
    const int bottom = smaller(row[0] + 1, image.height - 1);
    const std::array<Pixel, 4> p{image.at(column[0], top), image.at(right, top),
                                 image.at(column[0], bottom), image.at(right, bottom)};
    return make_pixel([&](int c) {
      return down(across(byte_of(p[0], c), byte_of(p[1], c), column),
                  across(byte_of(p[2], c), byte_of(p[3], c), column), row);
    });
  }
};

/// OpenCV's own, which it uses where it has no IPP.
struct CubicResizeOp {
  static constexpr bool kIsHeavy = true;
  /// The first tap, and the four weights.
  static constexpr int kWords = 3;
  Size size;
  int taps;
  /// Of each row.
  Tail tail;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const std::int32_t* column = image.tables + (taps + kWords * x);
    const std::int32_t* row = image.tables + (taps + kWords * (size.width + y));
    std::array<float, 3> real{};
    std::array<int, 3> whole{};
    PINFEED_UNROLL
    for (int j = 3; j >= 0; --j) {
      std::array<int, 3> line{};
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Pixel pixel = image.at(clamp_to(column[0] + i, 0, image.width - 1),
                                     clamp_to(row[0] + j, 0, image.height - 1));
        PINFEED_UNROLL
        for (int c = 0; c < 3; ++c) line[c] += byte_of(pixel, c) * weight_in(column + 1, i);
      }
      const int weight = weight_in(row + 1, j);
      PINFEED_UNROLL
      for (int c = 0; c < 3; ++c) {
        real[c] += static_cast<float>(line[c]) * (static_cast<float>(weight) * 0x1p-22F);
        whole[c] += line[c] * weight;
      }
    }
    return make_pixel([&](int c) {
      return tail.holds(x, c) ? clamp_byte((whole[c] + (1 << 21)) >> 22) : saturate(real[c]);
    });
  }
};

/// The area filter, where both sides shrink by whole factors.
struct BlockMeanOp {
  static constexpr bool kIsHeavy = true;
  Size size;
  Size block;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const int width = smaller(block.width, image.width - x * block.width);
    const int height = smaller(block.height, image.height - y * block.height);
    std::array<int, 3> sums{};
    for (int j = 0; j < height; ++j) {
      for (int i = 0; i < width; ++i) {
        const Pixel pixel = image.at(x * block.width + i, y * block.height + j);
        PINFEED_UNROLL
        for (int c = 0; c < 3; ++c) sums[c] += byte_of(pixel, c);
      }
    }
    const bool is_cut = width < block.width || height < block.height;
    const auto count = static_cast<float>(width * height);
    return make_pixel([&](int c) {
      if (is_cut) return saturate(static_cast<float>(sums[c]) / count);
      if (width == 2 && height == 2) return clamp_byte((sums[c] + 2) >> 2);
      return saturate(static_cast<float>(sums[c]) * (1 / count));
    });
  }
};

/// The area filter, for any other shrinking.
struct AreaResizeOp {
  static constexpr bool kIsHeavy = true;
  /// The first tap, their number, and as floats the weight of the first, the inner and the last.
  static constexpr int kWords = 5;
  Size size;
  int taps;

  PINFEED_HD static float weight(const std::int32_t* words, int tap) {
    return load<float>(words + (tap == 0 ? 2 : tap < words[1] - 1 ? 3 : 4));
  }

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const std::int32_t* column = image.tables + (taps + kWords * x);
    const std::int32_t* row = image.tables + (taps + kWords * (size.width + y));
    std::array<float, 3> sums{};
    for (int j = 0; j < row[1]; ++j) {
      std::array<float, 3> line{};
      for (int i = 0; i < column[1]; ++i) {
        const Pixel pixel = image.at(column[0] + i, row[0] + j);
        PINFEED_UNROLL
        for (int c = 0; c < 3; ++c) line[c] += real_level(pixel, c) * weight(column, i);
      }
      PINFEED_UNROLL
      for (int c = 0; c < 3; ++c) sums[c] += line[c] * weight(row, j);
    }
    return make_pixel([&](int c) { return saturate(sums[c]); });
  }
};

}  // namespace pinfeed::vision::detail::opencv
