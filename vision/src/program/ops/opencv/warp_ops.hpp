#pragma once

#include <cstring>

#include "program/ops/opencv/saturate.hpp"
#include "program/ops/pillow/border_ops.hpp"

// cv2.warpAffine and warpPerspective. OpenCV 4 finds a pixel's source in 32nds of a pixel, and
// OpenCV 5 in floats.

namespace pinfeed::vision::detail::opencv {

/// Reads an image that goes on past its edges.
struct WarpSource {
  /// Of the part that is held, in the whole image.
  std::int16_t origin_x;
  std::int16_t origin_y;
  Pixel fill;
  PaddingMode border;
  bool is_linear;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    return PadOp{{}, -origin_x, -origin_y, border, fill}.at(image, x, y);
  }

  /// That pixel, the one to its right, and the two below them.
  PINFEED_HD std::array<Pixel, 4> square(const PixelGrid& image, int x, int y) const {
    const int left = x - origin_x;
    const int top = y - origin_y;
    if (image.holds(left, top) && image.holds(left + 1, top + 1)) {
      return {image.at(left, top), image.at(left + 1, top), image.at(left, top + 1),
              image.at(left + 1, top + 1)};
    }
    return {at(image, x, y), at(image, x + 1, y), at(image, x, y + 1), at(image, x + 1, y + 1)};
  }

  /// The coordinates are whole pixels for the nearest filter, and 32nds for the linear one.
  PINFEED_HD Pixel at_fixed(const PixelGrid& image, int u, int v) const {
    if (!is_linear) return at(image, u, v);
    const std::array<Pixel, 4> p = square(image, u >> 5, v >> 5);
    const auto between = [](int a, int b, int part) { return 32 * a + (b - a) * (part & 31); };
    return make_pixel([&](int c) {
      const int upper = between(byte_of(p[0], c), byte_of(p[1], c), u);
      return (between(upper, between(byte_of(p[2], c), byte_of(p[3], c), u), v) + 512) >> 10;
    });
  }
};

struct FixedAffineOp {
  static constexpr bool kIsHeavy = true;
  Size size;
  /// Where the tables have what each column adds to both coordinates, and then what each row adds.
  /// They count 1024ths of a pixel.
  int terms;
  WarpSource source;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const std::int32_t* column = image.tables + (terms + 2 * x);
    const std::int32_t* row = image.tables + (terms + 2 * (size.width + y));
    const int shift = source.is_linear ? 5 : 10;
    const auto sum = [&](int i) { return (column[i] + row[i] + (1 << (shift - 1))) >> shift; };
    return source.at_fixed(image, sum(0), sum(1));
  }
};

struct FixedPerspectiveOp {
  static constexpr bool kIsHeavy = true;
  Size size;
  /// Where the tables have its nine doubles, which would make every Operation larger.
  int matrix;
  WarpSource source;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    // OpenCV works in blocks of 1024 pixels, and counts columns from the block's first.
    const int in_block = x % (1024 / smaller(16, size.height));
    const auto row = [&](int number) {
      std::array<double, 3> m;
      memcpy(m.data(), image.tables + (matrix + 6 * number), sizeof m);
      return m[0] * (x - in_block) + m[1] * y + m[2] + m[0] * in_block;
    };
    const double scale = (source.is_linear ? 32 : 1) / row(2);
    return source.at_fixed(image, nearest_int(row(0) * scale), nearest_int(row(1) * scale));
  }
};

struct FloatWarpOp {
  static constexpr bool kIsHeavy = true;
  Size size;
  /// An affine one ends in 0, 0, 1.
  std::array<float, 9> m;
  /// The first column that OpenCV leaves to scalar code.
  int tail;
  WarpSource source;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const auto row = [&](float a, float b, float c) {
      const float down = b * static_cast<float>(y);
      const auto column = static_cast<float>(x);
      return x < tail ? fmaf(a, column, down + c) : fmaf(a, column, down) + c;
    };
    const float w = row(m[6], m[7], m[8]);
    const float u = row(m[0], m[1], m[2]) / w;
    const float v = row(m[3], m[4], m[5]) / w;
    if (!source.is_linear) return source.at(image, nearest_int(u), nearest_int(v));
    const float left = floorf(u);
    const float top = floorf(v);
    const std::array<Pixel, 4> p =
        source.square(image, static_cast<int>(left), static_cast<int>(top));
    const auto between = [](float a, float b, float t) { return fmaf(t, b - a, a); };
    return make_pixel([&](int c) {
      return saturate(between(between(real_level(p[0], c), real_level(p[1], c), u - left),
                              between(real_level(p[2], c), real_level(p[3], c), u - left),
                              v - top));
    });
  }
};

}  // namespace pinfeed::vision::detail::opencv
