#pragma once

#include "program/ops/pillow/resample_op.hpp"
#include "program/ops/torch/resize_taps.hpp"
#include "program/pixel.hpp"

namespace pinfeed::vision::detail {

/// The source pixels of one output pixel.
struct alignas(8) Taps {
  std::int32_t first;
  std::int32_t count;

  PINFEED_HD int end() const { return first + count; }
};

/// The bilinear or bicubic filter of an antialiased resize.
template <class Real>
PINFEED_HD Real smooth_filter(Real x, bool is_cubic) {
  if (x < 0) x = -x;
  if (!is_cubic) return x < 1 ? 1 - x : 0;
  if (x < 1) return (Real{1.5} * x - Real{2.5}) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * Real{-0.5} : 0;
}

/// Pillow's or torch's resize along one axis, seen through a window. Every operation on a double is
/// theirs, in its order: the weights depend on the last bit. torch's weights have fewer bits, and
/// give the same sums when they are shifted up to Pillow's.
class ResizeAxis {
 public:
  static constexpr int kWeightBits = 22;

  PINFEED_HD static ResizeAxis across(const ResampleOp& op) {
    return {op, op.crop.width, op.part_across, op.resized_width, op.window.x, op.window.width};
  }
  PINFEED_HD static ResizeAxis down(const ResampleOp& op) {
    return {op, op.crop.height, op.part_down, op.resized_height, op.window.y, op.window.height};
  }

  PINFEED_HD int outputs() const { return outputs_; }
  PINFEED_HD double scale() const { return scale_; }
  PINFEED_HD bool keeps_pixels() const { return keeps_pixels_; }
  PINFEED_HD int max_taps() const { return keeps_pixels_ ? 1 : static_cast<int>(2 * support_) + 2; }

  PINFEED_HD int weight_count() const { return outputs_ * max_taps(); }

  /// None where the window lies outside the image. Both ends rise with `output`.
  PINFEED_HD Taps taps(int output) const {
    const int at = offset_ + output;
    if (at < 0 || at >= out_) return {at < 0 ? 0 : in_, 0};
    if (keeps_pixels_) return {at, 1};
    if (is_torch_ && is_nearest(filter_))
      return {torch_nearest(at, in_, out_, filter_ == Interpolation::nearest_exact, both_sides_),
              1};
    if (is_narrow_) {
      const NarrowTaps narrow = narrow_taps(output);
      const int first = larger(narrow.first(), 0);
      return {first, smaller(narrow.end(), in_) - first};
    }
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
  PINFEED_HD bool can_weigh() const {
    return is_torch_ || filter_ == Interpolation::bilinear || filter_ == Interpolation::bicubic ||
           filter_ == Interpolation::box;
  }

  /// The bits of fraction that every `step`th pixel from `first` on allows, also outside the
  /// window. All weights are rounded to the least of the whole axis.
  PINFEED_HD int weight_bits(int first = 0, int step = 1) const {
    if (!is_torch_ || is_copy()) return kWeightBits;
    double most = 0;
    for (int at = first; at < out_; at += step) most = larger(most, largest_weight(at - offset_));
    return torch_weight_bits(most, kWeightBits);
  }

  /// Writes the weight of tap t to weights[t * stride].
  PINFEED_HD void weigh(int output, Taps span, int bits, std::int32_t* weights, int stride) const {
    if (is_narrow_ && !is_copy() && span.count > 0) {
      add_up_narrow(output, [&](int tap, double weight) {
        weights[std::ptrdiff_t{tap - span.first} * stride] = fixed(weight, bits);
      });
    } else {
      normalise(span, bits, weights, stride,
                [&](int tap) { return polynomial(distance(output, tap)); });
    }
  }

 private:
  friend class HostWeigher;

  PINFEED_HD ResizeAxis(const ResampleOp& op, int in, AxisPart part, int out, int offset,
                        int outputs)
      : filter_(op.filter),
        is_torch_(is_torch(op.arithmetic)),
        is_narrow_(op.arithmetic == Arithmetic::torch_without_antialias),
        keeps_pixels_(in == out && part.is_whole()),
        both_sides_(op.resized_width + op.resized_height),
        in_(in),
        out_(out),
        offset_(offset),
        outputs_(outputs),
        begin_(part.begin),
        scale_((part.is_whole() ? in : static_cast<double>(part.end - part.begin)) / out),
        step_(1.0 / larger(scale_, 1.0)),
        support_(support_of(filter_, is_narrow_ ? 1 : larger(scale_, 1.0))) {}

  PINFEED_HD static double support_of(Interpolation filter, double stretch) {
    // Pillow finds the nearest pixel by repeated addition, which may end just across a boundary.
    if (is_nearest(filter)) return 0.501;
    if (filter == Interpolation::box) return 0.5 * stretch;
    if (filter == Interpolation::lanczos) return 3 * stretch;
    return filter == Interpolation::bicubic ? 2 * stretch : stretch;
  }

  PINFEED_HD bool is_copy() const { return keeps_pixels_ || (is_torch_ && is_nearest(filter_)); }

  PINFEED_HD double centre(int output) const { return begin_ + (offset_ + output + 0.5) * scale_; }
  PINFEED_HD double distance(int output, int tap) const {
    return (tap - centre(output) + 0.5) * step_;
  }

  PINFEED_HD double polynomial(double x) const {
    if (filter_ == Interpolation::box) return x > -0.5 && x <= 0.5 ? 1 : 0;
    return smooth_filter(x, filter_ != Interpolation::bilinear);
  }

  PINFEED_HD NarrowTaps<double> narrow_taps(int output) const {
    return {fma(offset_ + output + 0.5, scale_, -0.5), in_, filter_ == Interpolation::bicubic};
  }

  /// A tap past the edge adds its weight to the edge's. Calls use(tap, sum) after each addition.
  template <class Use>
  PINFEED_HD void add_up_narrow(int output, const Use& use) const {
    const NarrowTaps narrow = narrow_taps(output);
    double sum = 0;
    for (int tap = narrow.first(); tap < narrow.end(); ++tap) {
      sum = (tap <= 0 || tap >= in_ ? sum : 0) + narrow.weight(tap);
      use(clamp_to(tap, 0, in_ - 1), sum);
    }
  }

  PINFEED_HD double largest_weight(int output) const {
    double most = 0;
    if (is_narrow_) {
      add_up_narrow(output, [&](int /*tap*/, double weight) { most = larger(most, weight); });
      return most;
    }
    const Taps span = taps(output);
    double total = 0;
    for (int tap = span.first; tap < span.end(); ++tap) {
      const double shape = polynomial(distance(output, tap));
      total += shape;
      most = larger(most, shape);
    }
    return total == 0 ? 0 : most / total;
  }

  PINFEED_HD static int fixed(double weight, int bits) {
    return static_cast<int>((weight < 0 ? -0.5 : 0.5) + weight * (1 << bits)) *
           (1 << (kWeightBits - bits));
  }

  template <class Shape>
  PINFEED_HD void normalise(Taps span, int bits, std::int32_t* weights, int stride,
                            const Shape& shape) const {
    if (is_copy()) {
      *weights = 1 << kWeightBits;
      return;
    }
    double total = 0;
    for (int tap = span.first; tap < span.end(); ++tap) total += shape(tap);
    for (int tap = span.first; tap < span.end(); ++tap, weights += stride) {
      double weight = shape(tap);
      if (total != 0) weight /= total;
      *weights = fixed(weight, bits);
    }
  }

  Interpolation filter_;
  bool is_torch_;
  /// Whether the filter keeps its width when the image shrinks.
  bool is_narrow_;
  bool keeps_pixels_;
  int both_sides_;
  int in_;
  int out_;
  int offset_;
  int outputs_;
  double begin_;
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
