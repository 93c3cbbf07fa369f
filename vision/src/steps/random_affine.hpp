#pragma once

#include <cmath>

#include "steps/affine_maps.hpp"
#include "steps/draws.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomAffine> {
  static constexpr std::string_view kSignature =
      "RandomAffine(degrees, translate, scale, shear, interpolation, fill, center, shear_y, "
      "as_torchvision_v2)";

  static void check(const RandomAffine& step, StepChecker& check) {
    check.range("degrees", bounds_of(step.degrees), -kMaxDegrees, kMaxDegrees);
    if (step.translate) {
      for (const double part : *step.translate) check.between("translate", part, 0, 1);
    }
    if (step.scale) check.range("scale", *step.scale, 1 / kMaxFactor, kMaxFactor);
    if (step.shear) check.range("shear", bounds_of(*step.shear), -180, 180);
    if (step.shear_y)
      check.range(spelled({"shear_y", "shear"}), bounds_of(*step.shear_y), -180, 180);
    check_centre(step.center, check);
    check.warp(step.interpolation, step.fill);
  }

  static void draw(const RandomAffine& step, ViewDrawer& view) {
    Rng rng = view.fork();
    AffineMotion motion{.degrees = uniform_float(rng, bounds_of(step.degrees)),
                        .centre = step.center,
                        .as_v2 = step.as_torchvision_v2};
    for (int axis = 0; step.translate && axis < 2; ++axis) {
      const double most =
          (*step.translate)[axis] * (axis == 0 ? view.size().width : view.size().height);
      motion.translate[axis] = std::nearbyint(uniform_float(rng, {-most, most}));
    }
    if (step.scale) motion.scale = uniform_float(rng, *step.scale);
    if (step.shear) motion.shear[0] = uniform_float(rng, bounds_of(*step.shear));
    if (step.shear_y) motion.shear[1] = uniform_float(rng, bounds_of(*step.shear_y));
    move_view(view, motion, step.interpolation, step.fill);
  }
};

}  // namespace pinfeed::vision::detail
