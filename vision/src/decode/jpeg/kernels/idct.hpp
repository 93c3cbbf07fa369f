#pragma once

#include "program/portable.hpp"

// The inverse DCT of Loeffler, Ligtenberg and Moschytz, with the 13-bit constants and the roundings
// of libjpeg's "islow".

namespace pinfeed::vision::detail::gpu {

/// Signed values, held unsigned because sums may wrap on the way to a result that fits.
using BlockValues = std::array<std::uint32_t, 64>;

/// Transforms the eight values that are `Stride` apart from `first`, adds `bias` and shifts.
template <int Stride, int Shift>
PINFEED_HD void idct_line(BlockValues& block, int first, std::uint32_t bias) {
  const auto in = [&](int i) { return block[first + i * Stride]; };

  const std::uint32_t rounding = (bias << Shift) + (1U << (Shift - 1));
  const std::uint32_t sum = ((in(0) + in(4)) << 13) + rounding;
  const std::uint32_t difference = ((in(0) - in(4)) << 13) + rounding;
  const std::uint32_t turned = (in(2) + in(6)) * 4433;
  const std::uint32_t outer = turned + in(2) * 6270;
  const std::uint32_t inner = turned - in(6) * 15137;
  const std::array<std::uint32_t, 4> even{sum + outer, difference + inner, difference - inner,
                                          sum - outer};

  const std::uint32_t all = (in(1) + in(3) + in(5) + in(7)) * 9633;
  const std::uint32_t of_1_7 = (in(1) + in(7)) * 7373;
  const std::uint32_t of_3_5 = (in(3) + in(5)) * 20995;
  const std::uint32_t of_3_7 = all - (in(3) + in(7)) * 16069;
  const std::uint32_t of_1_5 = all - (in(1) + in(5)) * 3196;
  const std::array<std::uint32_t, 4> odd{
      in(1) * 12299 - of_1_7 + of_1_5, in(3) * 25172 - of_3_5 + of_3_7,
      in(5) * 16819 - of_3_5 + of_1_5, in(7) * 2446 - of_1_7 + of_3_7};

  PINFEED_UNROLL
  for (int i = 0; i < 4; ++i) {
    block[first + i * Stride] = static_cast<std::int32_t>(even[i] + odd[i]) >> Shift;
    block[first + (7 - i) * Stride] = static_cast<std::int32_t>(even[i] - odd[i]) >> Shift;
  }
}

/// libjpeg's C code wraps samples outside [-512, 512) where its SIMD code saturates them. The
/// transform keeps the sum of squares, so a block within that range has no more than this. Up to
/// here, no result below overflows.
inline constexpr int kMaxBlockNorm = 8 * 512;

/// Writes the samples of a block of dequantised coefficients. Returns false if one is out of range.
PINFEED_HD bool inverse_dct(BlockValues& block, std::uint8_t* samples, std::size_t pitch) {
  PINFEED_UNROLL
  for (int x = 0; x < 8; ++x) idct_line<8, 11>(block, x, 0);
  std::uint32_t all_bits = 0;
  PINFEED_UNROLL
  for (int y = 0; y < 8; ++y) {
    idct_line<1, 18>(block, 8 * y, 512);
    Vector<std::uint32_t, 2> row{};
    PINFEED_UNROLL
    for (int x = 0; x < 8; ++x) {
      all_bits |= block[8 * y + x];
      row[x / 4] += clamp_byte(static_cast<int>(block[8 * y + x]) - 512 + 128) << (x % 4 * 8);
    }
    store(samples + y * pitch, row);
  }
  return all_bits < 1024;
}

}  // namespace pinfeed::vision::detail::gpu
