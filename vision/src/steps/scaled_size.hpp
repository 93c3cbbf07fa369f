#pragma once

#include <algorithm>
#include <concepts>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

/// Each side times `factor`, plus `rounding`, rounded down to no less than 1. Throws SampleError.
template <std::floating_point Real>
Size scaled_size(Size image, Real factor, Real rounding = 0) {
  const auto side = [&](int length) {
    const Real scaled = static_cast<Real>(length) * factor + rounding;
    if (scaled <= 1 << 30) return std::max(static_cast<int>(scaled), 1);
    throw SampleError(fmt::format(
        "the resize would make this image of {} x {} pixels {:.0f} long.\n  Crop it first.",
        image.width, image.height, scaled));
  };
  return {side(image.height), side(image.width)};
}

}  // namespace pinfeed::vision::detail
