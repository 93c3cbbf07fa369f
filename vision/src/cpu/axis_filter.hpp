#pragma once

#include <cstdint>
#include <vector>

#include "steps/view_plan.hpp"

namespace pinfeed::vision::detail {

/// One axis of a ViewPlan: `input` pixels become `resized`, of which the window is wanted.
struct AxisPlan {
  int input = 0;
  int resized = 0;
  int window_start = 0;
  int window_length = 0;
  bool flipped = false;
  Kernel kernel = Kernel::bilinear;

  static AxisPlan horizontal(const ViewPlan& plan) noexcept;
  static AxisPlan vertical(const ViewPlan& plan) noexcept;
};

struct InputRange {
  int start = 0;
  int length = 0;
};

/// The input pixels that the window depends on. None if it lies outside the resized image.
InputRange input_range(const AxisPlan& axis) noexcept;

/// Pillow's weights for each pixel of the window. All have the same number of taps, padded with
/// zeros, so that the loops over them are predictable; a black pixel has only zeros.
struct AxisFilter {
  static constexpr int kFractionBits = 22;

  int taps = 0;
  /// Each pixel's first tap, counted from the start of the input_range().
  std::vector<int> first;
  std::vector<std::int32_t> weights;

  /// The input_range() must not be empty.
  void compute(const AxisPlan& axis);

 private:
  std::vector<double> exact_;
};

}  // namespace pinfeed::vision::detail
