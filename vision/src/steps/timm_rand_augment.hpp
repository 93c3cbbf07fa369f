#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<TimmRandAugment> {
  static constexpr std::string_view kName = "TimmRandAugment";
  static constexpr std::tuple kArguments{
      Argument{"config", &TimmRandAugment::config},
      Argument{"interpolation", &TimmRandAugment::interpolation},
      Argument{"fill", &TimmRandAugment::fill},
      Argument{"translate_pct", &TimmRandAugment::translate_pct}};

  static void check(const TimmRandAugment& step, StepChecker& check);
  static void draw(const TimmRandAugment& step, ViewDrawer& view);
};

}  // namespace pinfeed::vision::detail
