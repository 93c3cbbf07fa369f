#pragma once

#include <algorithm>
#include <optional>

#include "steps/draws.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<ColorJitter> {
  static constexpr std::string_view kSignature =
      "ColorJitter(brightness, contrast, saturation, hue)";

  static void check(const ColorJitter& step, StepChecker& check) {
    check.range("brightness", factors(step.brightness), 0, kMaxFactor);
    check.range("contrast", factors(step.contrast), 0, kMaxFactor);
    check.range("saturation", factors(step.saturation), 0, kMaxFactor);
    check.range("hue", bounds_of(step.hue), -0.5, 0.5);
  }

  static void draw(const ColorJitter& step, ViewDrawer& view) {
    Rng rng = view.fork();
    std::array<std::size_t, 4> order{0, 1, 2, 3};
    for (std::size_t i = 0; i < 3; ++i) std::swap(order[i], order[i + rng.below(4 - i)]);

    std::array<std::optional<Operation>, 4> changes;
    changes[0] = draw_factor<BrightnessOp>(step.brightness, rng);
    changes[1] = draw_factor<ContrastOp>(step.contrast, rng);
    changes[2] = draw_factor<SaturationOp>(step.saturation, rng);
    if (step.hue.least != 0 || step.hue.most != 0) {
      changes[3] = HueOp{static_cast<int>(uniform_float(rng, bounds_of(step.hue)) * 255)};
    }
    for (const std::size_t next : order) {
      if (changes[next]) view.add(*changes[next]);
    }
  }

 private:
  static std::array<double, 2> factors(Spread spread) {
    return spread.is_relative ? std::array{std::max(1 + spread.least, 0.0), 1 + spread.most}
                              : bounds_of(spread);
  }

  template <class Op>
  static std::optional<Operation> draw_factor(Spread spread, Rng& rng) {
    if (factors(spread) == std::array{1.0, 1.0}) return std::nullopt;
    return Op{static_cast<float>(uniform_float(rng, factors(spread)))};
  }
};

}  // namespace pinfeed::vision::detail
