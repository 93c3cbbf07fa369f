#pragma once

#include "decode/png/kernels/work.hpp"

// The header of a deflate block with codes of its own: RFC 1951, section 3.2.7.

namespace pinfeed::vision::detail::gpu::png {

/// The 32 bits from `at` on. Deflate begins with the lowest.
PINFEED_HD std::uint32_t peek(const std::uint32_t* words, std::uint32_t at) {
  return shift_out(words[at / 32 + 1], words[at / 32], at);
}

PINFEED_HD std::uint32_t low_bits(std::uint32_t bits, std::uint32_t count) {
  return bits & ((1U << count) - 1);
}

enum class BlockType : std::uint8_t { stored, fixed, dynamic, invalid };
inline constexpr std::uint32_t kEndOfBlock = 256;
inline constexpr int kMaxCodeBits = 15;

/// The lengths of the code in which the other lengths are written, in three bits each.
struct StoredLengthCode {
  static constexpr std::uint32_t kFirstBit = 17;

  PINFEED_HD StoredLengthCode(const std::uint32_t* words, std::uint32_t header) {
    // Their count comes in the four bits before them.
    const std::uint32_t at = header + kFirstBit - 4;
    const std::uint32_t low = peek(words, at);
    const std::uint64_t bits = low | std::uint64_t{peek(words + 1, at)} << 32;
    count = 4 + (low & 15);
    lengths = bits >> 4 & ((std::uint64_t{1} << 3 * count) - 1);
  }

  std::uint32_t count;
  std::uint64_t lengths;
};

/// That code, which must be complete. It fits in registers, so that any thread can try a header.
class LengthCode {
 public:
  PINFEED_HD explicit LengthCode(const StoredLengthCode& stored) {
    constexpr std::array<int, kSymbols> kPlaces{3, 17, 15, 13, 11, 9,  7, 5, 4, 6,
                                                8, 10, 12, 14, 16, 18, 0, 1, 2};
    std::uint64_t counts = 0;
    PINFEED_UNROLL
    for (int i = 0; i < kSymbols; ++i)
      counts += std::uint64_t{1} << 8 * (stored.lengths >> 3 * i & 7);
    std::uint64_t next_ranks = 0;
    std::uint32_t code = 0;
    std::uint32_t rank = 0;
    PINFEED_UNROLL
    for (int bits = 1; bits <= kMaxBits; ++bits) {
      next_ranks |= std::uint64_t{rank} << 8 * bits;
      rank_offsets_ |= std::uint64_t{(rank - code) & 255} << 8 * bits;
      rank += byte_at(counts, bits);
      code += byte_at(counts, bits);
      limits_ |= std::uint64_t{code << (kMaxBits - bits) & 255} << 8 * bits;
      code *= 2;
    }
    is_complete_ = code == 2 << kMaxBits;
    PINFEED_UNROLL
    for (int symbol = 0; symbol < kSymbols; ++symbol) {
      const std::uint32_t bits = stored.lengths >> 3 * kPlaces[symbol] & 7;
      if (bits == 0) continue;
      const std::uint32_t its_rank = byte_at(next_ranks, bits);
      next_ranks += std::uint64_t{1} << 8 * bits;
      const std::uint64_t field = static_cast<std::uint64_t>(symbol) << 5 * (its_rank / 2);
      even_symbols_ |= its_rank % 2 == 0 ? field : 0;
      odd_symbols_ |= its_rank % 2 == 0 ? 0 : field;
    }
  }

  PINFEED_HD bool is_complete() const { return is_complete_; }

  struct Found {
    std::uint32_t symbol;
    std::uint32_t bits;
  };
  PINFEED_HD Found decode(std::uint32_t next_bits) const {
    const std::uint32_t code = reverse_bits(next_bits) >> (32 - kMaxBits);
    // The top bit of each byte tells whether the code has reached that byte's limit.
    const std::uint32_t repeated = (code + 128) * 0x01010101U;
    const std::uint32_t bits =
        count_ones((repeated - static_cast<std::uint32_t>(limits_)) & 0x80808080U) +
        count_ones((repeated - static_cast<std::uint32_t>(limits_ >> 32)) & 0x80808080U);
    const std::uint32_t rank = (byte_at(rank_offsets_, bits) + (code >> (kMaxBits - bits))) & 255;
    const std::uint64_t symbols = rank % 2 == 0 ? even_symbols_ : odd_symbols_;
    return {static_cast<std::uint32_t>(symbols >> 5 * (rank / 2) & 31), bits};
  }

 private:
  static constexpr int kSymbols = 19;
  static constexpr int kMaxBits = 7;

  PINFEED_HD static std::uint32_t byte_at(std::uint64_t bytes, std::uint32_t index) {
    return static_cast<std::uint32_t>(bytes >> 8 * index) & 255;
  }

  // A byte for each length: the end of its codes, as 7 bits, and what turns a code into its rank.
  std::uint64_t limits_ = 0;
  std::uint64_t rank_offsets_ = 0;
  // Five bits for each rank.
  std::uint64_t even_symbols_ = 0;
  std::uint64_t odd_symbols_ = 0;
  bool is_complete_ = false;
};

/// Calls keep(place in CodeLengths, length) for each code. Returns where the header ends, or
/// kNowhere if zlib might refuse it.
template <class Keep>
PINFEED_HD std::uint32_t read_code_lengths(const std::uint32_t* words, std::uint32_t header,
                                           const Keep& keep) {
  constexpr std::uint32_t kComplete = 1 << kMaxCodeBits;
  const std::uint32_t literal_count = 257 + (peek(words, header) >> 3 & 31);
  const std::uint32_t total = literal_count + 1 + (peek(words, header) >> 8 & 31);
  const StoredLengthCode stored(words, header);
  const LengthCode code(stored);
  if (literal_count > 286 || total - literal_count > 30 || !code.is_complete()) return kNowhere;

  std::uint32_t at = header + StoredLengthCode::kFirstBit + 3 * stored.count;
  // How much of all bit patterns each code has taken.
  std::uint32_t literal_share = 0;
  std::uint32_t distance_share = 0;
  std::uint32_t length = 0;
  bool has_long_distance = false;
  for (std::uint32_t i = 0; i < total;) {
    const std::uint32_t bits = peek(words, at);
    const auto [symbol, code_bits] = code.decode(bits);
    const std::uint32_t extra_bits = symbol < 16 ? 0 : symbol == 18 ? 7 : symbol - 14;
    const std::uint32_t count = (symbol < 16    ? 1
                                 : symbol == 18 ? 11
                                                : 3) +
                                low_bits(bits >> code_bits, extra_bits);
    at += code_bits + extra_bits;
    if (symbol != 16) length = symbol < 16 ? symbol : 0;
    const std::uint32_t share = length == 0 ? 0 : kComplete >> length;
    const std::uint32_t literals = smaller(count, literal_count - smaller(i, literal_count));
    literal_share += literals * share;
    distance_share += (count - literals) * share;
    const bool lacks_end = length == 0 && kEndOfBlock - i < count;
    if ((symbol == 16 && i == 0) || i + count > total || lacks_end ||
        larger(literal_share, distance_share) > kComplete)
      return kNowhere;
    for (std::uint32_t k = i; length != 0 && k < i + count; ++k)
      keep(k < literal_count ? k : k - literal_count + kLiteralCodes, length);
    has_long_distance = has_long_distance || (length > 1 && count > literals);
    i += count;
  }
  // A block may have no distance, or a single one of one bit.
  const bool has_gaps = distance_share != kComplete && has_long_distance;
  return literal_share == kComplete && !has_gaps ? at : kNowhere;
}

}  // namespace pinfeed::vision::detail::gpu::png
