#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<TimmRandAugment> {
  static constexpr std::string_view kSignature =
      "TimmRandAugment(config, interpolation, fill, translate_pct)";

  static void check(const TimmRandAugment& step, StepChecker& check);
  static void draw(const TimmRandAugment& step, ViewDrawer& view);
};

}  // namespace pinfeed::vision::detail
