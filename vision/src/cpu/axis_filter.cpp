#include "cpu/axis_filter.hpp"

#include <algorithm>
#include <cmath>

// Every operation on doubles here is in Pillow's order: another would change a weight's last bit.

namespace pinfeed::vision::detail {
namespace {

class AxisSampling {
 public:
  explicit AxisSampling(const AxisPlan& axis) noexcept
      : axis_(axis),
        scale_(static_cast<double>(axis.input) / axis.resized),
        support_((axis.kernel == Kernel::bicubic ? 2 : 1) * std::max(scale_, 1.0)),
        narrowing_(1 / std::max(scale_, 1.0)) {}

  /// The window's pixels that are not black.
  int first_visible() const noexcept { return std::max(axis_.window_start, 0); }
  int end_of_visible() const noexcept {
    return std::min(axis_.window_start + axis_.window_length, axis_.resized);
  }

  InputRange taps_of(int pixel) const noexcept {
    if (axis_.input == axis_.resized) return {pixel, 1};
    const int start = std::max(static_cast<int>(centre(pixel) - support_ + 0.5), 0);
    const int end = std::min(static_cast<int>(centre(pixel) + support_ + 0.5), axis_.input);
    return {start, end - start};
  }

  double weight(int pixel, int tap) const noexcept {
    const double x = std::fabs((tap - centre(pixel) + 0.5) * narrowing_);
    if (axis_.kernel == Kernel::bilinear) return std::max(1 - x, 0.0);
    constexpr double kA = -0.5;
    if (x < 1) return ((kA + 2) * x - (kA + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * kA : 0;
  }

 private:
  double centre(int pixel) const noexcept { return (pixel + 0.5) * scale_; }

  AxisPlan axis_;
  double scale_;
  double support_;
  double narrowing_;
};

}  // namespace

AxisPlan AxisPlan::horizontal(const ViewPlan& plan) noexcept {
  return {plan.crop.width,   plan.resized_width, plan.window.x,
          plan.window.width, plan.flip_x,        plan.kernel};
}

AxisPlan AxisPlan::vertical(const ViewPlan& plan) noexcept {
  return {plan.crop.height,   plan.resized_height, plan.window.y,
          plan.window.height, plan.flip_y,         plan.kernel};
}

InputRange input_range(const AxisPlan& axis) noexcept {
  const AxisSampling sampling(axis);
  if (sampling.first_visible() >= sampling.end_of_visible()) return {};
  const int start = sampling.taps_of(sampling.first_visible()).start;
  const InputRange last = sampling.taps_of(sampling.end_of_visible() - 1);
  return {start, last.start + last.length - start};
}

void AxisFilter::compute(const AxisPlan& axis) {
  const AxisSampling sampling(axis);
  const InputRange input = input_range(axis);
  taps = 1;
  for (int pixel = sampling.first_visible(); pixel < sampling.end_of_visible(); ++pixel) {
    taps = std::max(taps, sampling.taps_of(pixel).length);
  }
  first.assign(axis.window_length, 0);
  weights.assign(first.size() * taps, 0);
  exact_.resize(taps);

  for (int pixel = sampling.first_visible(); pixel < sampling.end_of_visible(); ++pixel) {
    const InputRange own = sampling.taps_of(pixel);
    double total = 0;
    for (int i = 0; i < own.length; ++i) total += exact_[i] = sampling.weight(pixel, own.start + i);

    const std::size_t place = pixel - axis.window_start;
    const std::size_t slot = axis.flipped ? first.size() - 1 - place : place;
    first[slot] = std::min(own.start - input.start, input.length - taps);
    std::int32_t* out = &weights[slot * taps + (own.start - input.start - first[slot])];
    for (int i = 0; i < own.length; ++i) {
      const double scaled = exact_[i] / total * (1 << kFractionBits);
      out[i] = static_cast<std::int32_t>(scaled + std::copysign(0.5, scaled));
    }
  }
}

}  // namespace pinfeed::vision::detail
