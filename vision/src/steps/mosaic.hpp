#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

/// The data set makes the mosaic, since it needs other samples: see MosaicRun.
template <>
struct Rules<Mosaic> {
  static constexpr std::string_view kSignature = "Mosaic(size, scale, fill)";

  static void check(const Mosaic& step, StepChecker& check) {
    constexpr int kMostSide = 8192;
    check.between("size", step.size, 2, kMostSide);
    check.range("scale", step.scale, 1.0 / 64, 64);
    check.fill(step.fill);
    if (!check.is_first()) check.refuse_step("it must be the first step, and inside no other");
    if (check.records_geometry()) check.refuse_step("record_geometry cannot describe four images");
    check.set_size(step.size);
  }

  static void draw(const Mosaic& /*step*/, ViewDrawer& view) { view.start_from_mosaic(); }
};

}  // namespace pinfeed::vision::detail
