#pragma once

#include <cmath>
#include <optional>

#include "steps/draws.hpp"

namespace pinfeed::vision::detail {

/// Ten tries at a box of the image. From its area, `draw_shape` gives the box's, and height over
/// width.
template <class DrawShape>
std::optional<Rect> draw_erased_box(Size image, Rng& rng, const DrawShape& draw_shape) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const auto [area, aspect] = draw_shape(static_cast<double>(pixel_count(image)));
    const double height = std::nearbyint(std::sqrt(area * aspect));
    const double width = std::nearbyint(std::sqrt(area / aspect));
    if (height >= image.height || width >= image.width) continue;
    return place_anywhere({static_cast<int>(height), static_cast<int>(width)}, image, rng);
  }
  return std::nullopt;
}

inline void check_noise(const StepChecker& check) {
  if (check.is_on_floats()) return;
  check.refuse_step(
      "noise needs floats. Put the step at the end, and choose another dtype than uint8");
}

template <>
struct Rules<RandomErasing> {
  static constexpr std::string_view kSignature = "RandomErasing(p, scale, ratio, value, noise)";

  static void check(const RandomErasing& step, StepChecker& check) {
    check.probability(step.probability);
    check.range("scale", step.scale, 0, 1);
    check.positive_range("ratio", step.ratio);
    if (step.noise) return check_noise(check);
    for (const float value : check.per_channel("value", step.value)) {
      if (!check.is_on_floats()) check.between("value", value, 0, 255);
    }
  }

  static void draw(const RandomErasing& step, ViewDrawer& view) {
    Rng rng = view.fork();
    if (!chance(rng, step.probability)) return;
    const auto box = draw_erased_box(view.size(), rng, [&](double area) {
      area *= uniform_float(rng, step.scale);
      return std::pair{
          area, std::exp(uniform_float(rng, {std::log(step.ratio[0]), std::log(step.ratio[1])}))};
    });
    if (!box) return;
    if (step.noise) return view.erase({.rect = *box, .has_noise = true, .seed = rng()});
    view.erase({*box, {step.value.front(), step.value[step.value.size() / 2], step.value.back()}});
  }
};

}  // namespace pinfeed::vision::detail
