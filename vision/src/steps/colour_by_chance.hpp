#pragma once

#include <cmath>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

/// For a step that is one operation, with a probability.
template <class Kind>
struct ByChance {
  static void check(const Kind& step, StepChecker& check) { check.probability(step.probability); }

  static void draw(const Kind& step, ViewDrawer& view) {
    if (view.fork().uniform() < step.probability) view.add(Rules<Kind>::operation(step));
  }
};

template <>
struct Rules<RandomGrayscale> : ByChance<RandomGrayscale> {
  static constexpr std::string_view kSignature = "RandomGrayscale(p)";
  static Operation operation(const RandomGrayscale& /*step*/) { return SaturationOp{0}; }
};

template <>
struct Rules<RandomInvert> : ByChance<RandomInvert> {
  static constexpr std::string_view kSignature = "RandomInvert(p)";
  static Operation operation(const RandomInvert& /*step*/) { return SolarizeOp{0}; }
};

template <>
struct Rules<RandomAutocontrast> : ByChance<RandomAutocontrast> {
  static constexpr std::string_view kSignature = "RandomAutocontrast(p)";
  static Operation operation(const RandomAutocontrast& /*step*/) { return AutocontrastOp{}; }
};

template <>
struct Rules<RandomEqualize> : ByChance<RandomEqualize> {
  static constexpr std::string_view kSignature = "RandomEqualize(p)";
  static Operation operation(const RandomEqualize& /*step*/) { return EqualizeOp{}; }
};

template <>
struct Rules<RandomSolarize> : ByChance<RandomSolarize> {
  static constexpr std::string_view kSignature = "RandomSolarize(threshold, p)";
  static Operation operation(const RandomSolarize& step) {
    return SolarizeOp{static_cast<int>(std::ceil(step.threshold))};
  }

  static void check(const RandomSolarize& step, StepChecker& check) {
    check.between("threshold", step.threshold, 0, 256);
    ByChance::check(step, check);
  }
};

template <>
struct Rules<RandomPosterize> : ByChance<RandomPosterize> {
  static constexpr std::string_view kSignature = "RandomPosterize(bits, p)";
  static Operation operation(const RandomPosterize& step) { return PosterizeOp{step.bits}; }

  static void check(const RandomPosterize& step, StepChecker& check) {
    check.between("bits", step.bits, 0, 8);
    ByChance::check(step, check);
  }
};

template <>
struct Rules<RandomAdjustSharpness> : ByChance<RandomAdjustSharpness> {
  static constexpr std::string_view kSignature = "RandomAdjustSharpness(sharpness_factor, p)";
  static Operation operation(const RandomAdjustSharpness& step) {
    return SharpnessOp{static_cast<float>(step.sharpness_factor)};
  }

  static void check(const RandomAdjustSharpness& step, StepChecker& check) {
    check.between("sharpness_factor", step.sharpness_factor, 0, kMaxFactor);
    ByChance::check(step, check);
  }
};

}  // namespace pinfeed::vision::detail
