#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomApply> {
  static constexpr std::string_view kSignature = "RandomApply(transforms, p)";

  static void check(const RandomApply& step, StepChecker& check) {
    check.probability(step.probability);
    check.alternatives(std::array{std::span(step.transforms)}, step.probability < 1);
  }

  static void draw(const RandomApply& step, ViewDrawer& view) {
    if (view.fork().uniform() < step.probability) view.continue_with(step.transforms);
  }
};

}  // namespace pinfeed::vision::detail
