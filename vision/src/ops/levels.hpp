#pragma once

#include <array>

#include "ops/rounding.hpp"
#include "ops/view_plan.hpp"

namespace pinfeed::vision::detail {

/// The bits of the element that each level of each channel becomes.
using Levels = std::array<std::array<std::uint32_t, 256>, 3>;

inline Levels levels_of(const ViewFormat& format) {
  Levels levels{};
  for (int channel = 0; channel < 3; ++channel) {
    for (std::uint32_t level = 0; level < 256; ++level) {
      const auto x = static_cast<float>(level);
      const float scaled = format.by_reciprocal ? x * (1 / 255.0F) : x / 255;
      const float value = (scaled - format.mean[channel]) / format.std[channel];
      levels[channel][level] =
          format.dtype == DType::uint8 ? level : rounded_bits(value, format.dtype);
    }
  }
  return levels;
}

}  // namespace pinfeed::vision::detail
