#pragma once

#include "steps/scaled_size.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomShortestSize> {
  static constexpr std::string_view kSignature =
      "RandomShortestSize(min_size, max_size, interpolation, as_pillow_13, arithmetic)";

  static void check(const RandomShortestSize& step, StepChecker& check) {
    if (step.min_size.empty()) check.refuse_step("min_size has no size to choose from");
    for (const int side : step.min_size) check.side("min_size", side, 1);
    check.side("max_size", step.max_size, 0);
    check.size.reset();
  }

  static void draw(const RandomShortestSize& step, ViewDrawer& view) {
    const Size image = view.size();
    const auto [short_side, long_side] = std::minmax(image.height, image.width);
    double factor = 1.0 * step.min_size[view.fork().below(step.min_size.size())] / short_side;
    if (step.max_size > 0) factor = std::min(factor, 1.0 * step.max_size / long_side);
    view.resize(scaled_size(image, factor), step);
  }
};

}  // namespace pinfeed::vision::detail
