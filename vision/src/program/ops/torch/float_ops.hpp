#pragma once

#include <cmath>

#include "program/float_plane.hpp"
#include "program/ops/pillow/border_ops.hpp"
#include "program/ops/pillow/resize_axis.hpp"

// Operations on float planes. They are near torch's results, and equal on the CPU and the GPU.

namespace pinfeed::vision::detail {

struct FloatMapOp {
  enum class Kind : std::uint8_t {
    /// a v + b
    linear,
    /// From a to b.
    clamp,
    /// 1 - v from a on.
    solarize,
    round,
    /// Makes grey pixels, as a cast to uint8 does.
    level
  };

  Kind kind;
  float a;
  float b;

  PINFEED_HD Pixel pixel(Pixel in) const {
    const float v = unpack_float(in);
    if (kind == Kind::linear) return pack_float(a * v + b);
    if (kind == Kind::clamp) return pack_float(smaller(larger(v, a), b));
    if (kind == Kind::solarize) return pack_float(v >= a ? 1 - v : v);
    if (kind == Kind::round) return pack_float(rintf(v));
    return grey_pixel(v > -0x1p30F && v < 0x1p30F ? static_cast<int>(v) & 255 : 0);
  }
};

/// a times the plane, plus b times the other one, which may be a single value.
struct FloatSumOp {
  static constexpr bool kIsHeavy = true;
  float a;
  float b;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    return pack_float(a * unpack_float(image.at(x, y)) +
                      b * unpack_float(image.other().nearest(x, y)));
  }
};

/// A weighted sum along one axis: half of a resize or a convolution.
struct FloatFilterOp {
  static constexpr bool kIsHeavy = true;
  enum class Kind : std::uint8_t { narrow, antialiased, area, listed };

  Size size;
  bool vertical;
  Kind kind;
  bool is_cubic = false;
  /// Output i lies at i * scale + shift, counted from the centre of the first source.
  float scale = 1;
  float shift = 0;
  /// Of listed weights, which are floats in the tables. The edges reflect.
  int radius = 0;
  int weights = 0;

  /// Calls use(source, weight).
  template <class Use>
  PINFEED_HD void each_tap(const PixelGrid& image, int output, const Use& use) const {
    const int in = vertical ? image.height : image.width;
    const float place = static_cast<float>(output) * scale + shift;
    if (kind == Kind::listed) {
      for (int i = 0; i <= 2 * radius; ++i) {
        use(fold_into(output - radius + i, in, PaddingMode::reflect),
            load<float>(image.tables + weights + i));
      }
    } else if (kind == Kind::narrow) {
      const NarrowTaps taps(place, in, is_cubic);
      for (int tap = taps.first(); tap < taps.end(); ++tap)
        use(clamp_to(tap, 0, in - 1), taps.weight(tap));
    } else if (kind == Kind::area) {
      const std::int64_t out = vertical ? size.height : size.width;
      const auto end = static_cast<int>(divide_up((output + std::int64_t{1}) * in, out));
      for (auto tap = static_cast<int>(std::int64_t{output} * in / out); tap < end; ++tap)
        use(tap, 1.0F);
    } else {
      const float stretch = larger(scale, 1.0F);
      const float step = 1 / stretch;
      const float reach = is_cubic ? 2 * stretch : stretch;
      const int end = smaller(static_cast<int>(place + reach + 1), in);
      for (int tap = larger(static_cast<int>(place - reach + 1), 0); tap < end; ++tap)
        use(tap, smooth_filter((static_cast<float>(tap) - place) * step, is_cubic));
    }
  }

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    float sum = 0;
    float total = 0;
    each_tap(image, vertical ? y : x, [&](int source, float weight) {
      sum += weight * unpack_float(vertical ? image.at(x, source) : image.at(source, y));
      total += weight;
    });
    return pack_float(sum / divisor(total));
  }

  /// Listed weights count as they are.
  PINFEED_HD float divisor(float total) const { return kind == Kind::listed ? 1 : total; }
};

}  // namespace pinfeed::vision::detail
