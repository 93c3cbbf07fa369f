#pragma once

#include <pinfeed/vision/transform.hpp>

#include "ops/view_plan.hpp"

namespace pinfeed::vision::detail {

/// The field that `transform` makes. Throws Error, naming the step, if it cannot work.
ViewFormat checked_format(const Transform& transform);

}  // namespace pinfeed::vision::detail
