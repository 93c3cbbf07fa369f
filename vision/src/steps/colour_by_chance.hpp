#pragma once

#include <cmath>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

// The steps that are one operation, with a probability.

template <>
struct Rules<RandomGrayscale> {
  static constexpr std::string_view kName = "RandomGrayscale";
  static constexpr std::tuple kArguments{Argument{"p", &RandomGrayscale::probability}};

  static void check(const RandomGrayscale& step, StepChecker& check) {
    check.probability(step.probability);
  }

  static void draw(const RandomGrayscale& step, ViewDrawer& view) {
    if (view.fork().uniform() < step.probability) view.add(SaturationOp{0});
  }
};

template <>
struct Rules<RandomSolarize> {
  static constexpr std::string_view kName = "RandomSolarize";
  static constexpr std::tuple kArguments{Argument{"threshold", &RandomSolarize::threshold},
                                         Argument{"p", &RandomSolarize::probability}};

  static void check(const RandomSolarize& step, StepChecker& check) {
    check.between("threshold", step.threshold, 0, 256);
    check.probability(step.probability);
  }

  static void draw(const RandomSolarize& step, ViewDrawer& view) {
    if (view.fork().uniform() < step.probability)
      view.add(SolarizeOp{static_cast<int>(std::ceil(step.threshold))});
  }
};

template <>
struct Rules<RandomPosterize> {
  static constexpr std::string_view kName = "RandomPosterize";
  static constexpr std::tuple kArguments{Argument{"bits", &RandomPosterize::bits},
                                         Argument{"p", &RandomPosterize::probability}};

  static void check(const RandomPosterize& step, StepChecker& check) {
    check.between("bits", step.bits, 0, 8);
    check.probability(step.probability);
  }

  static void draw(const RandomPosterize& step, ViewDrawer& view) {
    if (view.fork().uniform() < step.probability) view.add(PosterizeOp{step.bits});
  }
};

template <>
struct Rules<RandomInvert> {
  static constexpr std::string_view kName = "RandomInvert";
  static constexpr std::tuple kArguments{Argument{"p", &RandomInvert::probability}};

  static void check(const RandomInvert& step, StepChecker& check) {
    check.probability(step.probability);
  }

  static void draw(const RandomInvert& step, ViewDrawer& view) {
    if (view.fork().uniform() < step.probability) view.add(SolarizeOp{0});
  }
};

template <>
struct Rules<RandomAutocontrast> {
  static constexpr std::string_view kName = "RandomAutocontrast";
  static constexpr std::tuple kArguments{Argument{"p", &RandomAutocontrast::probability}};

  static void check(const RandomAutocontrast& step, StepChecker& check) {
    check.probability(step.probability);
  }

  static void draw(const RandomAutocontrast& step, ViewDrawer& view) {
    if (view.fork().uniform() < step.probability) view.add(AutocontrastOp{});
  }
};

template <>
struct Rules<RandomEqualize> {
  static constexpr std::string_view kName = "RandomEqualize";
  static constexpr std::tuple kArguments{Argument{"p", &RandomEqualize::probability}};

  static void check(const RandomEqualize& step, StepChecker& check) {
    check.probability(step.probability);
  }

  static void draw(const RandomEqualize& step, ViewDrawer& view) {
    if (view.fork().uniform() < step.probability) view.add(EqualizeOp{});
  }
};

template <>
struct Rules<RandomAdjustSharpness> {
  static constexpr std::string_view kName = "RandomAdjustSharpness";
  static constexpr std::tuple kArguments{
      Argument{"sharpness_factor", &RandomAdjustSharpness::sharpness_factor},
      Argument{"p", &RandomAdjustSharpness::probability}};

  static void check(const RandomAdjustSharpness& step, StepChecker& check) {
    check.between("sharpness_factor", step.sharpness_factor, 0, kMaxFactor);
    check.probability(step.probability);
  }

  static void draw(const RandomAdjustSharpness& step, ViewDrawer& view) {
    if (view.fork().uniform() < step.probability)
      view.add(SharpnessOp{static_cast<float>(step.sharpness_factor)});
  }
};

}  // namespace pinfeed::vision::detail
