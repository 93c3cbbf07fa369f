#pragma once

#include "program/portable.hpp"

// What the format says, for the CPU's decoder and the GPU's.

namespace pinfeed::vision::detail {

/// Where the coefficient at `place` of a block, counted row by row, comes in the stream.
/// The zigzag runs along the diagonals, up and down in turn, and is symmetric about its middle.
PINFEED_HD constexpr int zigzag_index(int place) {
  const bool second_half = place % 8 + place / 8 > 7;
  const int x = (second_half ? 63 - place : place) % 8;
  const int y = (second_half ? 63 - place : place) / 8;
  const int index = (x + y) * (x + y + 1) / 2 + ((x + y) % 2 == 0 ? x : y);
  return second_half ? 63 - index : index;
}

enum class CodeClass { dc, ac };

/// An advance that moves past the end of any block.
inline constexpr int kEndOfBlock = 64;

/// How many bits of value follow the code of a Huffman symbol.
PINFEED_HD int value_bits_of(int symbol) { return symbol & 15; }

/// How far the symbol moves in zigzag order.
PINFEED_HD int advance_of(int symbol, CodeClass kind) {
  const int zeros = symbol >> 4;
  const bool ends = kind == CodeClass::ac && value_bits_of(symbol) == 0 && zeros != 15;
  return ends ? kEndOfBlock : zeros + 1;
}

}  // namespace pinfeed::vision::detail
