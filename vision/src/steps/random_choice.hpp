#pragma once

#include <algorithm>

#include "steps/draws.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomChoice> {
  static constexpr std::string_view kSignature = "RandomChoice(transforms, p)";

  static void check(const RandomChoice& step, StepChecker& check) {
    const char* const weights = spelled({"weights", "weights in p"});
    if (step.transforms.empty()) check.refuse_step("it has no transforms to choose from");
    if (!step.weights.empty() && step.weights.size() != step.transforms.size()) {
      check.refuse_step("it has {} {} for {} transforms", step.weights.size(), weights,
                        step.transforms.size());
    }
    for (const double weight : step.weights)
      check.between(spelled({"a weight", "a weight in p"}), weight, 0, 1e300);
    if (!step.weights.empty() && std::ranges::max(step.weights) == 0)
      check.refuse_step("its {} are all 0", weights);
    std::vector<std::span<const Step>> runs;
    for (const Step& choice : step.transforms) runs.emplace_back(&choice, 1);
    check.alternatives(runs, false);
  }

  static void draw(const RandomChoice& step, ViewDrawer& view) {
    Rng rng = view.fork();
    const std::size_t index = step.weights.empty() ? rng.below(step.transforms.size())
                                                   : choose_by_weight(rng, step.weights);
    view.continue_with({&step.transforms[index], 1});
  }
};

}  // namespace pinfeed::vision::detail
