#pragma once

#include "decode/jpeg/jpeg_rules.hpp"

namespace pinfeed::vision::detail::gpu {

/// What a Huffman code means, packed so that one look-up moves a decoder on.
struct Symbol {
  /// Zero where a table holds no answer.
  std::uint32_t packed = 0;

  PINFEED_HD static Symbol make(int code_bits, int value_bits, int advance) {
    return {static_cast<std::uint32_t>(advance << 9 | value_bits << 5 | (code_bits + value_bits))};
  }
  /// The length of the code and of the value behind it.
  PINFEED_HD std::uint32_t bits() const { return packed & 31; }
  PINFEED_HD std::uint32_t value_bits() const { return packed >> 5 & 15; }
  /// How far it moves in zigzag order.
  PINFEED_HD int advance() const { return static_cast<int>(packed >> 9); }

  /// The signed value, given the 32 bits that begin with the code.
  PINFEED_HD int value(std::uint32_t window) const {
    const std::uint32_t rest = window << (bits() - value_bits());
    const int raw = static_cast<int>(shift_in(0, rest, value_bits()));
    return rest >> 31 != 0 ? raw : raw + 1 - (1 << value_bits());
  }
};

/// Finds the code that the 16 bits of `prefix` begin with, in a table as the file has it: 16 counts
/// and then the symbols. Zero if there is none.
PINFEED_HD Symbol search_code(const std::uint8_t* table, CodeClass kind, std::uint32_t prefix) {
  int first_code = 0;
  int first_symbol = 16;
  PINFEED_NO_UNROLL
  for (int length = 1; length <= 16; ++length) {
    const int count = table[length - 1];
    const int rank = static_cast<int>(prefix >> (16 - length)) - first_code;
    if (rank < count) {
      const int symbol = table[first_symbol + rank];
      return Symbol::make(length, value_bits_of(symbol), advance_of(symbol, kind));
    }
    first_code = (first_code + count) * 2;
    first_symbol += count;
  }
  return {};
}

/// A table indexed by the first `Bits` bits of a code. Long codes begin with a run of ones, so the
/// last `Tail` of all 16-bit prefixes get an entry each, and hardly a code needs a search.
template <CodeClass Kind, int Bits, int Tail>
struct alignas(16) CodeTable {
  static constexpr int kDropped = 16 - Bits;
  static constexpr int kTailPrefix = (1 << 16) - Tail;
  static constexpr int kTailSlot = kTailPrefix >> kDropped;
  static constexpr int kSlots = kTailSlot + Tail;

  std::array<std::uint16_t, kSlots> slots;
  const std::uint8_t* in_file;

  PINFEED_HD void fill(const std::uint8_t* table, int thread, int threads) {
    if (thread == 0) in_file = table;
    for (int slot = thread; slot < kSlots; slot += threads) {
      const bool in_tail = slot >= kTailSlot;
      const Symbol symbol =
          search_code(table, Kind, in_tail ? slot - kTailSlot + kTailPrefix : slot << kDropped);
      const bool fits = in_tail || symbol.bits() - symbol.value_bits() <= Bits;
      slots[slot] = static_cast<std::uint16_t>(fits ? symbol.packed : 0);
    }
  }

  /// Zero for a code that needs a search.
  PINFEED_HD Symbol look_up(std::uint32_t window) const {
    const int prefix = static_cast<int>(window >> 16);
    const int slot = static_cast<int>(window >> (32 - Bits));
    return {slots[Tail == 0 ? slot : larger(slot, prefix - kTailPrefix + kTailSlot)]};
  }

  /// Bits that are no code set `damaged`, and end the block.
  PINFEED_HD Symbol search(std::uint32_t window, bool& damaged) const {
    const Symbol symbol = search_code(in_file, Kind, window >> 16);
    if (symbol.packed != 0) return symbol;
    damaged = true;
    return Symbol::make(16, 0, kEndOfBlock);
  }

  PINFEED_HD Symbol decode(std::uint32_t window, bool& damaged) const {
    const Symbol symbol = look_up(window);
    return symbol.packed != 0 ? symbol : search(window, damaged);
  }
};

using DcTable = CodeTable<CodeClass::dc, 9, 0>;
using AcTable = CodeTable<CodeClass::ac, 10, 1024>;

struct CodeTables {
  AcTable ac;
  DcTable dc;
};

/// The most that decoding a block can read: 64 codes of 16 bits with values of 15.
inline constexpr int kMaxBlockBytes = 64 * 31 / 8;

/// 64 bits of a stream of words whose highest bit comes first. It is never refilled, so that taking
/// a code needs neither a branch nor a load: a decoder takes a few codes, and then a new window.
class BitWindow {
 public:
  static constexpr int kReadAheadBytes = 12;
  /// After this many bits, a code may no longer be whole.
  static constexpr std::uint32_t kUsableBits = 64 - 16;

  PINFEED_HD BitWindow(const std::uint32_t* words, std::uint32_t position) {
    const std::uint32_t* from = words + position / 32;
    high_ = shift_in(from[0], from[1], position);
    low_ = shift_in(from[1], from[2], position);
  }

  PINFEED_HD std::uint32_t peek() const { return high_; }
  PINFEED_HD std::uint64_t all() const { return std::uint64_t{high_} << 32 | low_; }
  PINFEED_HD std::uint32_t used_bits() const { return used_bits_; }

  PINFEED_HD void skip(Symbol symbol) {
    high_ = shift_in(high_, low_, symbol.packed);
    low_ = shift_in(low_, 0, symbol.packed);
    used_bits_ += symbol.bits();
  }

 private:
  std::uint32_t high_ = 0;
  std::uint32_t low_ = 0;
  std::uint32_t used_bits_ = 0;
};

}  // namespace pinfeed::vision::detail::gpu
