#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "decode/jpeg/jpeg_bits.hpp"
#include "decode/jpeg/jpeg_rules.hpp"

namespace pinfeed::vision::detail {

/// The place in the block of each coefficient in zigzag order.
inline constexpr std::array<std::uint8_t, 64> kZigzagPlaces = [] {
  std::array<std::uint8_t, 64> places{};
  for (std::uint8_t place = 0; place < 64; ++place) places[zigzag_index(place)] = place;
  return places;
}();

/// A Huffman code and the value behind it.
struct alignas(4) JpegCode {
  /// The advance of what a table has no answer for.
  static constexpr std::uint8_t kUnknown = 128;

  /// Of both together.
  std::uint8_t bits = 0;
  /// In zigzag order.
  std::uint8_t advance = kUnknown;
  /// A one for each bit of the value.
  std::uint16_t mask = 0;

  /// From the 64 bits that begin with the code.
  int value(std::uint64_t window) const {
    const int raw = static_cast<int>(std::rotl(window, bits) & mask);
    return raw - (mask & (2 * raw - mask) >> 31);
  }
};

/// One Huffman table, which libjpeg has checked.
class JpegCodes {
 public:
  static constexpr int kLookUpBits = 10;

  /// `counts` has the number of codes of 1 to 16 bits. A DC code's advance is not used. In a
  /// progressive scan, the value of a block's end counts further blocks that end.
  JpegCodes(std::span<const std::uint8_t, 16> counts, const std::uint8_t* symbols,
            bool is_progressive = false);

  /// Unknown for a long code.
  JpegCode look_up(std::uint64_t window) const { return short_[window >> (64 - kLookUpBits)]; }
  /// For what look_up() does not know. Unknown for bits that are no code.
  JpegCode search(std::uint64_t window) const;

  /// Refills the reader, and skips nothing.
  [[gnu::always_inline]] JpegCode next(JpegBits& bits) const {
    bits.refill();
    const JpegCode code = look_up(bits.window());
    return code.advance != JpegCode::kUnknown ? code : search(bits.window());
  }

  /// Calls visit(code, its length, its bits) for those of up to `most_bits`.
  template <class Visit>
  void for_each(int most_bits, const Visit& visit) const {
    for (int length = 1; length <= most_bits; ++length) {
      for (int rank = 0; rank < counts_[length - 1]; ++rank) {
        visit(code_of(length, rank), length, first_code_[length] + rank);
      }
    }
  }

 private:
  JpegCode code_of(int length, int rank) const;

  std::span<const std::uint8_t, 16> counts_;
  const std::uint8_t* symbols_;
  bool is_progressive_;
  // By length.
  std::array<int, 18> first_code_{};
  std::array<int, 18> first_symbol_{};
  std::array<JpegCode, 1 << kLookUpBits> short_{};
};

/// Reads two AC codes with one look-up, where the first one's value lies in it too.
class JpegPairs {
 public:
  static constexpr int kLookUpBits = JpegCodes::kLookUpBits;

  struct alignas(8) Pair {
    /// With the bits and the advance of both, and the value of the second.
    JpegCode both;
    /// A code that is alone is both the first and the second, and its first value is void.
    std::uint16_t first_advance = 0;
    std::int16_t first_value = 0;
  };

  explicit JpegPairs(const JpegCodes& codes);

  Pair look_up(std::uint64_t window) const { return pairs_[window >> (64 - kLookUpBits)]; }

 private:
  std::array<Pair, 1 << kLookUpBits> pairs_;
};

/// Passes over all AC codes that lie in the next few bits with one look-up, without their values.
class JpegLeaps {
 public:
  static constexpr int kLookUpBits = 11;

  struct alignas(4) Leap {
    std::uint8_t bits = 0;
    std::uint8_t advance = JpegCode::kUnknown;
    /// The advance of all but the last code. If that fills the block, the rest is the next one's.
    std::uint16_t lead = JpegCode::kUnknown;
  };

  explicit JpegLeaps(const JpegCodes& codes);

  Leap look_up(std::uint64_t window) const {
    return leaps_[(1 << kLookUpBits) + (window >> (64 - kLookUpBits))];
  }

 private:
  /// The table for `n` bits begins at 2^n. Each is made from the shorter ones.
  std::array<Leap, 2 << kLookUpBits> leaps_{};
};

}  // namespace pinfeed::vision::detail
