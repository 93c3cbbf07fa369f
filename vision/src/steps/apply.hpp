#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<Apply> {
  static constexpr std::string_view kSignature = "Apply()";

  static void check(const Apply& step, StepChecker& check) {
    if (!step.function) check.refuse_step("it has no function");
    check.calls_a_function = true;
  }

  static void draw(const Apply& step, ViewDrawer& view) { view.stop_at(step); }
};

}  // namespace pinfeed::vision::detail
