#pragma once

#include <cmath>
#include <numbers>
#include <vector>

#include "program/ops/pillow/resize_axis.hpp"

namespace pinfeed::vision::detail {

/// Weighs with every filter, also those that need the host's sine or a running sum.
class HostWeigher {
 public:
  explicit HostWeigher(const ResizeAxis& axis)
      : axis_(axis), bits_(axis.weight_bits()), nearest_(axis.scale() * 0.5) {}

  /// As ResizeAxis::weigh, for outputs in rising order.
  void weigh(int output, Taps span, std::int32_t* weights, int stride) {
    if (axis_.can_weigh()) return axis_.weigh(output, span, bits_, weights, stride);
    if (span.count == 0) return;
    shapes_.assign(span.count, 0);
    if (axis_.filter_ == Interpolation::nearest) {
      for (; nearest_output_ < axis_.offset_ + output; ++nearest_output_) nearest_ += axis_.scale();
      shapes_[clamp_to(static_cast<int>(nearest_) - span.first, 0, span.count - 1)] = 1;
    } else {
      for (int i = 0; i < span.count; ++i)
        shapes_[i] = windowed(axis_.distance(output, span.first + i));
    }
    axis_.normalise(span, bits_, weights, stride,
                    [&](int tap) { return shapes_[tap - span.first]; });
  }

 private:
  static double sinc(double x) {
    return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
  }

  double windowed(double x) const {
    if (axis_.filter_ == Interpolation::lanczos)
      return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0;
    x = std::fabs(x);
    if (x == 0) return 1;
    // Pillow writes the two constants as floats.
    return x < 1 ? sinc(x) * (double{0.54F} + double{0.46F} * std::cos(x * std::numbers::pi)) : 0;
  }

  ResizeAxis axis_;
  int bits_;
  /// The source position of `nearest_output_`.
  double nearest_;
  int nearest_output_ = 0;
  std::vector<double> shapes_;
};

}  // namespace pinfeed::vision::detail
