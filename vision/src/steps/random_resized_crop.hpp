#pragma once

#include <algorithm>
#include <cmath>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomResizedCrop> {
  static constexpr std::string_view kSignature =
      "RandomResizedCrop(size, scale, ratio, interpolation, as_pillow_13, arithmetic)";

  static void check(const RandomResizedCrop& step, StepChecker& check) {
    check.set_size(step.size);
    check.positive_range("scale", step.scale);
    check.positive_range("ratio", step.ratio);
  }

  static void draw(const RandomResizedCrop& step, ViewDrawer& view) {
    view.crop(choose_crop(step, view.size(), view.rng()));
    view.resize(step.size, step);
  }

 private:
  static Rect choose_crop(const RandomResizedCrop& step, Size image, Rng& rng) {
    const double least_log_ratio = std::log(step.ratio[0]);
    const double most_log_ratio = std::log(step.ratio[1]);
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = static_cast<double>(image.width) * image.height *
                          rng.uniform(step.scale[0], step.scale[1]);
      const double ratio = std::exp(rng.uniform(least_log_ratio, most_log_ratio));
      const double width = std::nearbyint(std::sqrt(area * ratio));
      const double height = std::nearbyint(std::sqrt(area / ratio));
      if (width < 1 || width > image.width || height < 1 || height > image.height) continue;
      return place_anywhere({static_cast<int>(height), static_cast<int>(width)}, image, rng);
    }
    // The largest centred box whose shape is within the ratios.
    const auto side = [](double length) {
      return std::max(static_cast<int>(std::lrint(length)), 1);
    };
    const double ratio = static_cast<double>(image.width) / image.height;
    Size box = image;
    if (ratio < step.ratio[0]) box.height = side(image.width / step.ratio[0]);
    if (ratio > step.ratio[1]) box.width = side(image.height * step.ratio[1]);
    return {(image.width - box.width) / 2, (image.height - box.height) / 2, box.width, box.height};
  }
};

}  // namespace pinfeed::vision::detail
