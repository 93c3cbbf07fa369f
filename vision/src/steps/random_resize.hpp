#pragma once

#include "steps/resize.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomResize> {
  static constexpr std::string_view kSignature =
      "RandomResize(min_size, max_size, interpolation, as_pillow_13, arithmetic)";

  static void check(const RandomResize& step, StepChecker& check) {
    check.side("min_size", step.min_size, 1);
    check.side("max_size", step.max_size, step.min_size + 1);
    check.size.reset();
  }

  static void draw(const RandomResize& step, ViewDrawer& view) {
    const int side =
        step.min_size + static_cast<int>(view.fork().below(step.max_size - step.min_size));
    view.resize(Rules<Resize>::resized({side}, view.size()), step);
  }
};

}  // namespace pinfeed::vision::detail
