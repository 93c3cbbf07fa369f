#pragma once

#include <algorithm>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<RandomCrop> {
  static constexpr std::string_view kSignature =
      "RandomCrop(size, padding, pad_if_needed, fill, padding_mode)";

  static void check(const RandomCrop& step, StepChecker& check) {
    check.set_size(step.size);
    check.side("padding", step.padding, 0);
    check.fill(step.fill);
  }

  static void draw(const RandomCrop& step, ViewDrawer& view) {
    const Size image = view.size();
    const Size missing(std::max(step.size.height - image.height - 2 * step.padding, 0),
                       std::max(step.size.width - image.width - 2 * step.padding, 0));
    if (missing != Size() && !step.pad_if_needed) {
      throw SampleError(fmt::format(
          "the image is {} x {}, too small for a RandomCrop of {} x {} with a padding of {}.\n  "
          "Set pad_if_needed, or resize first.",
          image.width, image.height, step.size.width, step.size.height, step.padding));
    }
    const int across = step.padding + missing.width;
    const int down = step.padding + missing.height;
    const Rect crop =
        place_anywhere(step.size, {image.height + 2 * down, image.width + 2 * across}, view.rng());
    if (step.padding_mode == PaddingMode::constant || missing == Size()) {
      return view.crop({crop.x - across, crop.y - down, crop.width, crop.height}, step.fill,
                       step.padding_mode);
    }
    // The second border mirrors the first.
    view.crop({-step.padding, -step.padding, image.width + 2 * step.padding,
               image.height + 2 * step.padding},
              step.fill, step.padding_mode);
    view.crop({crop.x - missing.width, crop.y - missing.height, crop.width, crop.height}, step.fill,
              step.padding_mode);
  }
};

}  // namespace pinfeed::vision::detail
