#pragma once

#include <cmath>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<CenterCrop> {
  static constexpr std::string_view kSignature = "CenterCrop(size)";

  static void check(const CenterCrop& step, StepChecker& check) { check.set_size(step.size); }

  static void draw(const CenterCrop& step, ViewDrawer& view) {
    const auto offset = [](int image_side, int crop_side) {
      if (crop_side > image_side) return -((crop_side - image_side) / 2);
      return static_cast<int>(std::nearbyint((image_side - crop_side) / 2.0));
    };
    view.crop({offset(view.size().width, step.size.width),
               offset(view.size().height, step.size.height), step.size.width, step.size.height});
  }
};

}  // namespace pinfeed::vision::detail
