#pragma once

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<Pad> {
  static constexpr std::string_view kSignature = "Pad(padding, fill, padding_mode)";

  static void check(const Pad& step, StepChecker& check) {
    const auto [left, top, right, bottom] = step.padding;
    for (const int side : {left, top, right, bottom}) check.side("padding", side, 0);
    check.fill(step.fill);
    if (check.size) check.set_size(size_of_rect(padded(step, *check.size)));
  }

  static void draw(const Pad& step, ViewDrawer& view) {
    view.crop(padded(step, view.size()), step.fill, step.padding_mode);
  }

 private:
  static Rect padded(const Pad& step, Size image) {
    const auto [left, top, right, bottom] = step.padding;
    return {-left, -top, image.width + left + right, image.height + top + bottom};
  }
};

}  // namespace pinfeed::vision::detail
