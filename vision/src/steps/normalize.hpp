#pragma once

#include <algorithm>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<Normalize> {
  static constexpr std::string_view kSignature = "Normalize(mean, std)";

  static void check(const Normalize& step, StepChecker& check) {
    if (check.is_nested()) check.refuse_step("it cannot be left to chance. Put it at the end");
    check.is_normalised = true;
    if (check.format.dtype == DType::uint8) return;
    check.format.mean = check.per_channel("mean", step.mean);
    check.format.std = check.per_channel("std", step.std);
    if (std::ranges::count(step.std, 0.0F) != 0) check.refuse_step("std holds a zero");
  }

  static void draw(const Normalize& /*step*/, ViewDrawer& view) { view.normalize(); }
};

}  // namespace pinfeed::vision::detail
