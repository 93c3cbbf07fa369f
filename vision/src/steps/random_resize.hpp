#pragma once

#include "steps/resize.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomResize> {
  static constexpr std::string_view kName = "RandomResize";
  static constexpr std::tuple kArguments{Argument{"min_size", &RandomResize::min_size},
                                         Argument{"max_size", &RandomResize::max_size},
                                         Argument{"interpolation", &RandomResize::interpolation},
                                         Argument{"as_pillow_13", &RandomResize::as_pillow_13},
                                         Argument{"arithmetic", &RandomResize::arithmetic}};

  static void check(const RandomResize& step, StepChecker& check) {
    check_arithmetic(step, check);
    check.side("min_size", step.min_size, 1);
    check.side("max_size", step.max_size, step.min_size + 1);
    check.size.reset();
  }

  static void draw(const RandomResize& step, ViewDrawer& view) {
    const int side =
        step.min_size + static_cast<int>(view.fork().below(step.max_size - step.min_size));
    Rules<Resize>::draw({side, step.interpolation, 0, false, arithmetic_of(step)}, view);
  }
};

}  // namespace pinfeed::vision::detail
