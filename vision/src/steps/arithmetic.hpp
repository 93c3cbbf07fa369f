#pragma once

#include "program/ops/torch/resize_taps.hpp"
#include "steps/rules.hpp"

// What the steps that resize have in common.

namespace pinfeed::vision::detail {

template <class Kind>
Arithmetic arithmetic_of(const Kind& step) {
  return step.as_pillow_13 ? Arithmetic::pillow_13 : step.arithmetic;
}

template <class Kind>
void check_arithmetic(const Kind& step, StepChecker& check) {
  if (!is_torch(step.arithmetic)) return;
  if (step.as_pillow_13) check.refuse_step("as_pillow_13 contradicts torch's arithmetic");
  const Interpolation filter = step.interpolation;
  if (filter != Interpolation::bilinear && filter != Interpolation::bicubic && !is_nearest(filter))
    check.refuse_step("torch's arithmetic has only the bilinear, bicubic and nearest filters");
}

}  // namespace pinfeed::vision::detail
