#pragma once

#include "decode/jpeg/jpeg_header.hpp"
#include "decode/jpeg/kernels/huffman.hpp"

namespace pinfeed::vision::detail::gpu {

/// The bits of an MCU that only repeats its neighbour's colour. A blank page or a black bar is a
/// long run of them, in which a decoder that is out of step stays so for ever.
/// The walk aligns its guesses to these bits and skips such runs. A long run of any other repeating
/// MCU is still decoded one piece after the other.
class FlatMcu {
 public:
  /// Matches nothing if the tables cannot spell such an MCU in 64 bits, or if there are restart
  /// markers, which bring every decoder into step.
  PINFEED_HD static FlatMcu of(const JpegHeader& header, const std::uint8_t* file) {
    FlatMcu flat;
    for (int c = 0; c < header.component_count; ++c) {
      const JpegComponent& component = header.components[c];
      for (int block = 0; block < component.across * component.down; ++block) {
        flat.append_zero_symbol(file + component.dc_at);
        flat.append_zero_symbol(file + component.ac_at);
      }
    }
    if (header.restart_interval != 0) flat.bits_ = kNever;
    for (std::uint32_t have = flat.bits_; have < 64; have *= 2) flat.run_ |= flat.run_ >> have;
    return flat;
  }

  PINFEED_HD std::uint32_t bits() const { return bits_; }

  /// How many whole ones `window` begins with, within its first `limit` bits.
  PINFEED_HD std::uint32_t count(const BitWindow& window, std::uint32_t limit) const {
    const std::uint32_t equal = leading_zeros(window.all() ^ run_);
    return equal < bits_ ? 0 : smaller(equal, limit) / bits_;
  }

  /// If `position` lies in a run, moves it to where an MCU would begin and returns true.
  PINFEED_HD bool align(const std::uint32_t* words, std::uint32_t& position) const {
    const auto at = [&](std::uint32_t offset) { return BitWindow(words, position + offset).all(); };
    if (bits_ >= kNever || at(0) != at(bits_)) return false;
    for (std::uint32_t offset = 0; offset < bits_; ++offset) {
      if (at(offset) != run_) continue;
      position += offset;
      return true;
    }
    return false;
  }

 private:
  static constexpr std::uint32_t kNever = 65;

  /// Symbol 0 is both a DC difference of zero and the end of a block.
  PINFEED_HD void append_zero_symbol(const std::uint8_t* table) {
    const std::uint8_t* symbol = table + 16;
    std::uint64_t code = 0;
    for (int length = 1; length <= 16; ++length, code *= 2) {
      for (int i = 0; i < table[length - 1]; ++i, ++code) {
        if (*symbol++ != 0) continue;
        bits_ += length;
        if (bits_ < kNever) run_ |= code << (64 - bits_);
        return;
      }
    }
    bits_ = kNever;
  }

  /// The first 64 bits of a run.
  std::uint64_t run_ = 0;
  std::uint32_t bits_ = 0;
};

}  // namespace pinfeed::vision::detail::gpu
