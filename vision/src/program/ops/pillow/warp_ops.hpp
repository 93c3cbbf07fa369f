#pragma once

#include <cmath>
#include <cstring>

#include "program/ops/pillow/resample_op.hpp"
#include "program/pixel.hpp"

// Pillow's Image.transform with an affine map or a perspective. What lands outside the source takes
// the fill.

namespace pinfeed::vision::detail {

/// Maps the output's (x, y) to the source's (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]).
using Affine = std::array<double, 6>;

/// Nearest, along the axes. Pillow finds each column by repeated addition, so the host lists them.
struct ListedWarpOp {
  Size size;
  /// Where the lists are in the tables: the source of each column, and then of each row.
  int sources;
  Pixel fill;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    x = image.tables[sources + x];
    y = image.tables[sources + size.width + y];
    return image.holds(x, y) ? image.at(x, y) : fill;
  }
};

/// Nearest, in 16 bits of fraction.
struct NearestWarpOp {
  Size size;
  /// Unsigned, since a sum may wrap on its way to a result that fits.
  std::array<std::uint32_t, 6> m;
  Pixel fill;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const int column = static_cast<std::int32_t>(m[2] + x * m[0] + y * m[1]) >> 16;
    const int row = static_cast<std::int32_t>(m[5] + x * m[3] + y * m[4]) >> 16;
    return image.holds(column, row) ? image.at(column, row) : fill;
  }
};

/// Bilinear or bicubic. Pillow's bytes need doubles, and every operation in this order.
struct FilteredWarpOp {
  Size size;
  Affine m;
  bool cubic;
  Pixel fill;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const double u = m[0] * (x + 0.5) + m[1] * (y + 0.5) + m[2];
    const double v = m[3] * (x + 0.5) + m[4] * (y + 0.5) + m[5];
    return sample(image, u, v, cubic, fill);
  }

  PINFEED_HD static Pixel sample(const PixelGrid& image, double u, double v, bool cubic,
                                 Pixel fill) {
    if (!(u >= 0 && u < image.width && v >= 0 && v < image.height)) return fill;
    return cubic ? interpolate<4>(image, u - 0.5, v - 0.5)
                 : interpolate<2>(image, u - 0.5, v - 0.5);
  }

  /// `t` of the way from the first middle value to the second. It is not the resize's cubic.
  template <class Value>
  PINFEED_HD static double between(const std::array<Value, 4>& p, double t) {
    const auto [a, b, c, d] = p;
    return b + t * ((c - a) + t * ((2 * (a - b) + c - d) + t * (b - a - c + d)));
  }
  template <class Value>
  PINFEED_HD static double between(const std::array<Value, 2>& p, double t) {
    return p[0] + (p[1] - p[0]) * t;
  }

 private:
  using Channels = std::array<double, 3>;

  /// Shears and shifts leave one fraction at 0, where the sum is its first middle value.
  template <int Taps>
  PINFEED_HD static Pixel interpolate(const PixelGrid& image, double u, double v) {
    const double column = floor(u);
    const double row = floor(v);
    const int x = static_cast<int>(column);
    const int y = static_cast<int>(row);
    if (v == row) {
      const Channels only = along_row<Taps>(image, x, y, u - column);
      return make_pixel([&](int c) { return to_byte(only[c]); });
    }
    std::array<std::array<double, Taps>, 3> rows;
    PINFEED_UNROLL
    for (int i = 0; i < Taps; ++i) {
      const Channels one = along_row<Taps>(image, x, y + 1 - Taps / 2 + i, u - column);
      PINFEED_UNROLL
      for (int c = 0; c < 3; ++c) rows[c][i] = one[c];
    }
    return make_pixel([&](int c) { return to_byte(between(rows[c], v - row)); });
  }

  template <int Taps>
  PINFEED_HD static Channels along_row(const PixelGrid& image, int x, int y, double t) {
    y = clamp_to(y, 0, image.height - 1);
    Channels sums;
    if (t == 0) {
      const Pixel pixel = image.at(x, y);
      PINFEED_UNROLL
      for (int c = 0; c < 3; ++c) sums[c] = byte_of(pixel, c);
      return sums;
    }
    std::array<std::array<int, Taps>, 3> levels;
    PINFEED_UNROLL
    for (int i = 0; i < Taps; ++i) {
      const Pixel pixel = image.at(clamp_to(x + 1 - Taps / 2 + i, 0, image.width - 1), y);
      PINFEED_UNROLL
      for (int c = 0; c < 3; ++c) levels[c][i] = byte_of(pixel, c);
    }
    PINFEED_UNROLL
    for (int c = 0; c < 3; ++c) sums[c] = between(levels[c], t);
    return sums;
  }
};

/// An affine map, divided by m[6] x + m[7] y + 1.
struct PerspectiveOp {
  Size size;
  /// Where the eight doubles are in the tables.
  int numbers;
  Interpolation filter;
  Pixel fill;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const auto m = [&](int i) {
      double number = 0;
      memcpy(&number, image.tables + (numbers + 2 * i), sizeof(number));
      return number;
    };
    const double divisor = m(6) * (x + 0.5) + m(7) * (y + 0.5) + 1;
    const double u = (m(0) * (x + 0.5) + m(1) * (y + 0.5) + m(2)) / divisor;
    const double v = (m(3) * (x + 0.5) + m(4) * (y + 0.5) + m(5)) / divisor;
    if (filter != Interpolation::nearest)
      return FilteredWarpOp::sample(image, u, v, filter == Interpolation::bicubic, fill);
    const bool is_inside = u >= 0 && u < image.width && v >= 0 && v < image.height;
    return is_inside ? image.at(static_cast<int>(u), static_cast<int>(v)) : fill;
  }
};

}  // namespace pinfeed::vision::detail
