#pragma once

#include <algorithm>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<Resize> {
  static constexpr std::string_view kSignature =
      "Resize(size, interpolation, max_size, as_pillow_13, arithmetic)";

  static void check(const Resize& step, StepChecker& check) {
    check.side(spelled({"short_side", "size"}), step.short_side, 1);
    if (step.max_long_side != 0)
      check.side(spelled({"max_long_side", "max_size"}), step.max_long_side, step.short_side);
    if (check.size) check.set_size(resized(step, *check.size));
  }

  static void draw(const Resize& step, ViewDrawer& view) {
    view.resize(resized(step, view.size()), step);
  }

  static Size resized(const Resize& step, Size image) {
    constexpr std::int64_t kLongestSide = std::int64_t{1} << 30;
    std::int64_t short_side = step.short_side;
    std::int64_t long_side =
        short_side * std::max(image.width, image.height) / std::min(image.width, image.height);
    if (step.max_long_side > 0 && long_side > step.max_long_side) {
      short_side = std::max<std::int64_t>(step.max_long_side * short_side / long_side, 1);
      long_side = step.max_long_side;
    }
    if (long_side > kLongestSide) {
      throw SampleError(fmt::format(
          "Resize would make this image of {} x {} pixels {} long.\n  Set its "
          "{}.",
          image.width, image.height, long_side,
          spelled({"max_long_side, or use ResizeTo", "max_size, or use Resize((height, width))"})));
    }
    const Size upright(static_cast<int>(long_side), static_cast<int>(short_side));
    return image.width <= image.height ? upright : Size(upright.width, upright.height);
  }
};

template <>
struct Rules<ResizeTo> {
  static constexpr std::string_view kSignature =
      "ResizeTo(size, interpolation, as_pillow_13, arithmetic)";

  static void check(const ResizeTo& step, StepChecker& check) { check.set_size(step.size); }

  static void draw(const ResizeTo& step, ViewDrawer& view) { view.resize(step.size, step); }
};

}  // namespace pinfeed::vision::detail
