#pragma once

#include "steps/random_erasing.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<TimmRandomErasing> {
  static constexpr std::string_view kSignature =
      "TimmRandomErasing(probability, min_area, max_area, min_aspect, max_aspect, mode, min_count, "
      "max_count)";

  static void check(const TimmRandomErasing& step, StepChecker& check) {
    check.between("probability", step.probability, 0, 1);
    check.range("min_area to max_area", {step.min_area, step.max_area}, 0, 1);
    check.positive_range("min_aspect to max_aspect", {step.min_aspect, max_aspect(step)});
    check.between("min_count", step.min_count, 0, kMaxCount);
    if (step.max_count != 0) check.between("max_count", step.max_count, step.min_count, kMaxCount);
    if (step.mode != ErasingMode::constant) check_noise(check);
  }

  static void draw(const TimmRandomErasing& step, ViewDrawer& view) {
    Rng rng = view.fork();
    if (rng.uniform(0, 1) >= step.probability) return;
    int count = step.min_count;
    if (step.max_count > count) count += static_cast<int>(rng.below(step.max_count - count + 1));
    for (int i = 0; i < count; ++i) {
      const auto box = draw_erased_box(view.size(), rng, [&](double area) {
        area = rng.uniform(step.min_area, step.max_area) * area / count;
        return std::pair{
            area, std::exp(rng.uniform(std::log(step.min_aspect), std::log(max_aspect(step))))};
      });
      if (!box) continue;
      Erasure erasure{.rect = *box, .has_noise = step.mode == ErasingMode::pixel, .seed = rng()};
      for (int c = 0; step.mode == ErasingMode::rand && c < 3; ++c)
        erasure.value[c] = NoiseTable::get().value(erasure.seed >> 21 * c);
      view.erase(erasure);
    }
  }

 private:
  static constexpr int kMaxCount = 100;

  static double max_aspect(const TimmRandomErasing& step) {
    return step.max_aspect != 0 ? step.max_aspect : 1 / step.min_aspect;
  }
};

}  // namespace pinfeed::vision::detail
