#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<PillowGaussianBlur> {
  static constexpr std::string_view kSignature = "PillowGaussianBlur(radius)";

  static void check(const PillowGaussianBlur& step, StepChecker& check) {
    check.range("radius", step.radius, 0, BoxBlurOp::kMaxSigma);
  }

  static void draw(const PillowGaussianBlur& step, ViewDrawer& view) {
    blur(view, view.fork().uniform(step.radius[0], step.radius[1]));
  }

  static void blur(ViewDrawer& view, double sigma) {
    for (int pass = 0; pass < 6; ++pass)
      view.add(BoxBlurOp::for_sigma(static_cast<float>(sigma), pass >= 3));
  }
};

}  // namespace pinfeed::vision::detail
