#pragma once

#include <cstdint>
#include <span>

namespace pinfeed::vision::detail {

/// Each byte of the result is that of `in` at its column and row, or `fill` if either is -1.
struct MaskGather {
  const std::uint8_t* in;
  int in_width;
  std::span<const int> columns;
  std::span<const int> rows;
  std::uint8_t fill;
};

void gather_mask(const MaskGather& gather, std::uint8_t* out);

}  // namespace pinfeed::vision::detail
