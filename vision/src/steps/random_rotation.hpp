#pragma once

#include "steps/affine_maps.hpp"
#include "steps/draws.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomRotation> {
  static constexpr std::string_view kSignature =
      "RandomRotation(degrees, interpolation, expand, center, fill)";

  static void check(const RandomRotation& step, StepChecker& check) {
    check.range("degrees", bounds_of(step.degrees), -kMaxDegrees, kMaxDegrees);
    check_centre(step.center, check);
    check.warp(step.interpolation, step.fill);
    if (step.expand) check.size.reset();
  }

  static void draw(const RandomRotation& step, ViewDrawer& view) {
    Rng rng = view.fork();
    rotate_view(view, uniform_float(rng, bounds_of(step.degrees)), step.interpolation, step.fill,
                step.expand, step.center);
  }
};

}  // namespace pinfeed::vision::detail
