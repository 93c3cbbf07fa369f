#pragma once

#include <span>
#include <variant>

#include "ops/view_plan.hpp"

namespace pinfeed::vision::detail {

/// Plain data, with all its draws made.
using Operation = std::variant<ViewPlan>;

/// All that is to be done to make one view of one image. The CPU and the GPU run the same one.
struct Program {
  /// Of the result.
  Size size;
  std::int32_t channels = 3;
  /// The first is a ViewPlan, which reads the stored image.
  std::span<const Operation> operations;

  const ViewPlan& first_pass() const { return std::get<ViewPlan>(operations.front()); }
  std::size_t pixel_bytes() const { return std::size_t{1} * size.width * size.height * channels; }
};

}  // namespace pinfeed::vision::detail
