#pragma once

#include <array>
#include <cmath>

#include "program/float_plane.hpp"

namespace pinfeed::vision::detail {

/// torch's grid_sample of the grid that torchvision makes from an affine map. It rounds as they do,
/// so that the nearest filter takes the same pixels. The bilinear one needs a float plane.
struct TorchWarpOp {
  static constexpr bool kIsHeavy = true;
  Size size;
  /// From the result's pixels, counted from its centre, to the source, which spans -1 to 1.
  std::array<float, 6> m;
  /// Whether the BLAS that multiplies the grid out fuses its additions.
  bool is_fused;
  bool is_linear;
  /// Whether the linear filter fades the edges a second time, as torchvision does for a fill.
  bool is_masked;
  Pixel fill;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const float across = static_cast<float>(x) - 0.5F * static_cast<float>(size.width - 1);
    const float down = static_cast<float>(y) - 0.5F * static_cast<float>(size.height - 1);
    const auto source = [&](float a, float b, float c, int side) {
      const float grid = (is_fused ? fmaf(down, b, across * a) : across * a + down * b) + c;
      return fmaf(grid + 1, 0.5F * static_cast<float>(side), -0.5F);
    };
    const float u = source(m[0], m[1], m[2], image.width);
    const float v = source(m[3], m[4], m[5], image.height);
    const bool is_near = u > -1 && u < static_cast<float>(image.width) && v > -1 &&
                         v < static_cast<float>(image.height);
    if (!is_near) return fill;
    if (is_linear) return between(image, u, v);
    const auto column = static_cast<int>(rintf(u));
    const auto row = static_cast<int>(rintf(v));
    return image.holds(column, row) ? image.at(column, row) : fill;
  }

  PINFEED_HD Pixel between(const PixelGrid& image, float u, float v) const {
    const float left = floorf(u);
    const float top = floorf(v);
    float sum = 0;
    float mask = 0;
    for (int corner = 0; corner < 4; ++corner) {
      const int column = static_cast<int>(left) + corner % 2;
      const int row = static_cast<int>(top) + corner / 2;
      if (!image.holds(column, row)) continue;
      const float weight =
          (corner % 2 == 1 ? u - left : 1 - (u - left)) * (corner >= 2 ? v - top : 1 - (v - top));
      sum += weight * unpack_float(image.at(column, row));
      mask += weight;
    }
    return pack_float(is_masked ? (sum - unpack_float(fill)) * mask + unpack_float(fill) : sum);
  }
};

}  // namespace pinfeed::vision::detail
