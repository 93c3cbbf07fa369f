#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomHorizontalFlip> {
  static constexpr std::string_view kName = "RandomHorizontalFlip";
  static constexpr std::tuple kArguments{Argument{"p", &RandomHorizontalFlip::probability}};

  static void check(const RandomHorizontalFlip& step, StepChecker& check) {
    check.probability(step.probability);
    check.may_flip = check.may_flip || step.probability > 0;
  }

  static void draw(const RandomHorizontalFlip& step, ViewDrawer& view) {
    if (view.rng().uniform() < step.probability) view.flip(true, false);
  }
};

template <>
struct Rules<RandomVerticalFlip> {
  static constexpr std::string_view kName = "RandomVerticalFlip";
  static constexpr std::tuple kArguments{Argument{"p", &RandomVerticalFlip::probability}};

  static void check(const RandomVerticalFlip& step, StepChecker& check) {
    check.probability(step.probability);
    check.may_flip = check.may_flip || step.probability > 0;
  }

  static void draw(const RandomVerticalFlip& step, ViewDrawer& view) {
    if (view.rng().uniform() < step.probability) view.flip(false, true);
  }
};

}  // namespace pinfeed::vision::detail
