#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<Grayscale> {
  static constexpr std::string_view kSignature = "Grayscale(num_output_channels)";

  static void check(const Grayscale& step, StepChecker& check) {
    if (step.channels != 1 && step.channels != 3)
      check.refuse_step("{} is {}, and must be 1 or 3",
                        spelled({"channels", "num_output_channels"}), step.channels);
    check.format.channels = step.channels;
  }

  static void draw(const Grayscale& step, ViewDrawer& view) { view.make_grey(step.channels); }
};

}  // namespace pinfeed::vision::detail
