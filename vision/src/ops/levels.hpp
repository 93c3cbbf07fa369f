#pragma once

#include <array>
#include <bit>

#include "ops/view_plan.hpp"

namespace pinfeed::vision::detail {

/// The bits of the element that each level of each channel becomes.
using Levels = std::array<std::array<std::uint32_t, 256>, 3>;

inline Levels levels_of(const ViewFormat& format) {
  Levels levels{};
  for (int channel = 0; channel < 3; ++channel) {
    for (std::uint32_t level = 0; level < 256; ++level) {
      const float value =
          (static_cast<float>(level) / 255.0F - format.mean[channel]) / format.std[channel];
      levels[channel][level] = format.dtype == DType::uint8     ? level
                               : format.dtype == DType::float16 ? float16(value).bits
                               : format.dtype == DType::bfloat16
                                   ? bfloat16(value).bits
                                   : std::bit_cast<std::uint32_t>(value);
    }
  }
  return levels;
}

}  // namespace pinfeed::vision::detail
