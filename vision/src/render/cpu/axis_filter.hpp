#pragma once

#include <cstdint>
#include <vector>

#include "program/ops/pillow/resize_axis.hpp"

namespace pinfeed::vision::detail {

/// An axis's weights as the vector loops want them. All pixels have the same number of taps, padded
/// with zeros, so that the loops over them are predictable; a black pixel has only zeros.
struct AxisFilter {
  int taps = 0;
  /// Each pixel's first tap, counted from the start of the axis's reach().
  std::vector<int> first;
  std::vector<std::int32_t> weights;
  /// Whether the output is the reach() as it is.
  bool is_identity = false;

  /// The reach() must not be empty.
  void compute(const ResizeAxis& axis, bool flipped);
};

}  // namespace pinfeed::vision::detail
