#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "decode/png/png_layout.hpp"

namespace pinfeed::vision::detail {

/// These loops read and write whole vectors, up to this far past the end of a row.
inline constexpr std::size_t kRowSlackBytes = 64;

struct FilteredRow {
  const std::uint8_t* stored;
  /// These two have a unit of zeros before them.
  const std::uint8_t* above;
  std::uint8_t* out;
  int size_bytes;
  int unit_bytes;
};

void unfilter_row(PngFilter filter, const FilteredRow& row);

/// Gives each of `count` samples of under 8 bits a byte of its own.
void unpack_row(const std::uint8_t* packed, int sample_bits, int count, std::uint8_t* samples);

/// Takes the first byte of each unit's first three samples.
void copy_rgb_row(const std::uint8_t* units, int unit_bytes, int sample_bytes,
                  std::span<std::uint32_t> pixels);

}  // namespace pinfeed::vision::detail
