#pragma once

#include "steps/scaled_size.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<ScaleJitter> {
  static constexpr std::string_view kSignature =
      "ScaleJitter(target_size, scale_range, interpolation, as_pillow_13, arithmetic)";

  static void check(const ScaleJitter& step, StepChecker& check) {
    for (const int side : {step.target_size.height, step.target_size.width})
      check.side("target_size", side, 1);
    check.positive_range("scale_range", step.scale_range);
    check.size.reset();
  }

  static void draw(const ScaleJitter& step, ViewDrawer& view) {
    const Size image = view.size();
    const double fit = std::min(1.0 * step.target_size.height / image.height,
                                1.0 * step.target_size.width / image.width);
    // torchvision computes this in float32.
    const auto [least, most] = step.scale_range;
    const float scale =
        static_cast<float>(least) + view.fork().uniform() * static_cast<float>(most - least);
    view.resize(scaled_size(image, static_cast<float>(fit) * scale), step);
  }
};

}  // namespace pinfeed::vision::detail
