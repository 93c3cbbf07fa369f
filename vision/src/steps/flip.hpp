#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <bool kHorizontally>
struct FlipRules {
  static void check(const auto& step, StepChecker& check) {
    check.probability(step.probability);
    check.may_flip = check.may_flip || step.probability > 0;
  }

  static void draw(const auto& step, ViewDrawer& view) {
    if (view.rng().uniform() < step.probability) view.flip(kHorizontally, !kHorizontally);
  }
};

template <>
struct Rules<RandomHorizontalFlip> : FlipRules<true> {
  static constexpr std::string_view kSignature = "RandomHorizontalFlip(p)";
};

template <>
struct Rules<RandomVerticalFlip> : FlipRules<false> {
  static constexpr std::string_view kSignature = "RandomVerticalFlip(p)";
};

}  // namespace pinfeed::vision::detail
