#pragma once

#include "program/ops/pillow/resample_op.hpp"
#include "program/pixel.hpp"

namespace pinfeed::vision::detail {

/// The source pixels of one output pixel.
struct alignas(8) Taps {
  std::int32_t first;
  std::int32_t count;

  PINFEED_HD int end() const { return first + count; }
};

/// Pillow's resize along one axis, seen through a window. Every operation on a double is Pillow's,
/// in its order: the weights depend on the last bit.
class ResizeAxis {
 public:
  static constexpr int kWeightBits = 22;

  PINFEED_HD static ResizeAxis across(const ResampleOp& op) {
    return {op.filter, op.crop.width, op.resized_width, op.window.x, op.window.width};
  }
  PINFEED_HD static ResizeAxis down(const ResampleOp& op) {
    return {op.filter, op.crop.height, op.resized_height, op.window.y, op.window.height};
  }

  PINFEED_HD int outputs() const { return outputs_; }
  PINFEED_HD double scale() const { return scale_; }
  PINFEED_HD int max_taps() const { return in_ == out_ ? 1 : static_cast<int>(2 * support_) + 2; }

  PINFEED_HD int weight_count() const { return outputs_ * max_taps(); }

  /// None where the window lies outside the image. Both ends rise with `output`.
  PINFEED_HD Taps taps(int output) const {
    const int at = offset_ + output;
    if (at < 0 || at >= out_) return {at < 0 ? 0 : in_, 0};
    if (in_ == out_) return {at, 1};
    const int first = larger(static_cast<int>(centre(output) - support_ + 0.5), 0);
    const int end = smaller(static_cast<int>(centre(output) + support_ + 0.5), in_);
    return {first, end - first};
  }

  /// All source pixels that the window reads.
  PINFEED_HD Taps reach() const {
    const int first = taps(0).first;
    return {first, taps(outputs_ - 1).end() - first};
  }

  /// Whether weigh() knows the filter. HostWeigher knows them all.
  PINFEED_HD static bool is_polynomial(Interpolation filter) {
    return filter == Interpolation::bilinear || filter == Interpolation::bicubic ||
           filter == Interpolation::box;
  }

  /// Writes the weight of tap t to weights[t * stride].
  PINFEED_HD void weigh(int output, Taps span, std::int32_t* weights, int stride) const {
    normalise(span, weights, stride, [&](int tap) { return polynomial(distance(output, tap)); });
  }

 private:
  friend class HostWeigher;

  PINFEED_HD ResizeAxis(Interpolation filter, int in, int out, int offset, int outputs)
      : filter_(filter),
        in_(in),
        out_(out),
        offset_(offset),
        outputs_(outputs),
        scale_(static_cast<double>(in) / out),
        step_(1.0 / larger(scale_, 1.0)),
        support_(support_of(filter, larger(scale_, 1.0))) {}

  PINFEED_HD static double support_of(Interpolation filter, double stretch) {
    // Pillow finds the nearest pixel by repeated addition, which may end just across a boundary.
    if (filter == Interpolation::nearest) return 0.501;
    if (filter == Interpolation::box) return 0.5 * stretch;
    if (filter == Interpolation::lanczos) return 3 * stretch;
    return filter == Interpolation::bicubic ? 2 * stretch : stretch;
  }

  PINFEED_HD double centre(int output) const { return (offset_ + output + 0.5) * scale_; }
  PINFEED_HD double distance(int output, int tap) const {
    return (tap - centre(output) + 0.5) * step_;
  }

  PINFEED_HD double polynomial(double x) const {
    if (filter_ == Interpolation::box) return x > -0.5 && x <= 0.5 ? 1 : 0;
    if (x < 0) x = -x;
    if (filter_ == Interpolation::bilinear) return x < 1 ? 1 - x : 0;
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
  }

  template <class Shape>
  PINFEED_HD void normalise(Taps span, std::int32_t* weights, int stride,
                            const Shape& shape) const {
    if (in_ == out_) {
      *weights = 1 << kWeightBits;
      return;
    }
    double total = 0;
    for (int tap = span.first; tap < span.end(); ++tap) total += shape(tap);
    for (int tap = span.first; tap < span.end(); ++tap, weights += stride) {
      double weight = shape(tap);
      if (total != 0) weight /= total;
      *weights = static_cast<int>((weight < 0 ? -0.5 : 0.5) + weight * (1 << kWeightBits));
    }
  }

  Interpolation filter_;
  int in_;
  int out_;
  int offset_;
  int outputs_;
  double scale_;
  double step_;
  double support_;
};

/// The weighted sum of one pass of the resize.
class PixelSum {
 public:
  PINFEED_HD void add(std::uint32_t pixel, int weight) {
    red_ += byte_of(pixel, 0) * weight;
    green_ += byte_of(pixel, 1) * weight;
    blue_ += byte_of(pixel, 2) * weight;
  }
  PINFEED_HD std::uint32_t pixel() const {
    constexpr int kBits = ResizeAxis::kWeightBits;
    return rgb_pixel(clamp_byte(red_ >> kBits), clamp_byte(green_ >> kBits),
                     clamp_byte(blue_ >> kBits));
  }

 private:
  static constexpr int kHalf = 1 << (ResizeAxis::kWeightBits - 1);
  int red_ = kHalf;
  int green_ = kHalf;
  int blue_ = kHalf;
};

}  // namespace pinfeed::vision::detail
