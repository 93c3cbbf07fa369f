#pragma once

#include "decode/png/kernels/block_header.hpp"

namespace pinfeed::vision::detail::gpu::png {

/// What a code stands for, and how many bits it and its extra bits take.
struct Meaning {
  static constexpr std::uint32_t kMatch = 32;
  static constexpr std::uint32_t kEnd = 64;
  static constexpr std::uint32_t kInvalid = 128;

  PINFEED_HD static Meaning of(std::uint32_t code_bits, std::uint32_t kind, std::uint32_t base = 0,
                               std::uint32_t extra_bits = 0) {
    return {base << 16 | code_bits << 8 | kind | (code_bits + extra_bits)};
  }
  PINFEED_HD std::uint32_t bits() const { return word & 31; }
  PINFEED_HD std::uint32_t base() const { return word >> 16; }
  PINFEED_HD std::uint32_t value(std::uint32_t next_bits) const {
    return base() + (low_bits(next_bits, bits()) >> (word >> 8 & 31));
  }

  /// 0 in a table, for a code that is longer than its index.
  std::uint32_t word;
};

struct LiteralAlphabet {
  static constexpr int kFirst = 0;
  static constexpr int kCount = kLiteralCodes;
  /// About one code in a hundred is longer.
  static constexpr int kIndexBits = 11;

  PINFEED_HD static Meaning meaning(std::uint32_t symbol, std::uint32_t bits) {
    if (symbol < kEndOfBlock) return Meaning::of(bits, 0, symbol);
    if (symbol == kEndOfBlock) return Meaning::of(bits, Meaning::kEnd);
    if (symbol > 285) return Meaning::of(bits, Meaning::kInvalid);
    if (symbol == 285) return Meaning::of(bits, Meaning::kMatch, 258);
    const std::uint32_t n = symbol - 257;
    if (n < 4) return Meaning::of(bits, Meaning::kMatch, 3 + n);
    return Meaning::of(bits, Meaning::kMatch, 3 + ((4 + n % 4) << (n / 4 - 1)), n / 4 - 1);
  }
};

struct DistanceAlphabet {
  static constexpr int kFirst = kLiteralCodes;
  static constexpr int kCount = kDistanceCodes;
  static constexpr int kIndexBits = 9;

  PINFEED_HD static Meaning meaning(std::uint32_t symbol, std::uint32_t bits) {
    if (symbol > 29) return Meaning::of(bits, Meaning::kInvalid);
    if (symbol < 2) return Meaning::of(bits, 0, 1 + symbol);
    return Meaning::of(bits, 0, 1 + ((2 + symbol % 2) << (symbol / 2 - 1)), symbol / 2 - 1);
  }
};

/// A canonical Huffman code that is not oversubscribed. It is built in three steps, the first two
/// with a thread for each length.
template <class Alphabet>
class Code {
 public:
  PINFEED_HD void count(const CodeLengths& lengths, int bits) {
    int found = 0;
    for_each_symbol(lengths, bits, [&](int /*symbol*/) { ++found; });
    counts_[bits] = found;
  }

  PINFEED_HD void sort(const CodeLengths& lengths, int bits) {
    int rank = 0;
    int code = 0;
    for (int shorter = 1; shorter < bits; ++shorter) {
      rank += counts_[shorter];
      code = 2 * (code + counts_[shorter]);
    }
    limits_[bits] = (code + counts_[bits]) << (kMaxCodeBits - bits);
    rank_offsets_[bits] = rank - code;
    for_each_symbol(lengths, bits,
                    [&](int symbol) { symbols_[rank++] = static_cast<std::uint16_t>(symbol); });
  }

  PINFEED_HD void fill_table(int thread, int threads) {
    for (int index = thread; index < 1 << Alphabet::kIndexBits; index += threads)
      table_[index] = search<1, Alphabet::kIndexBits>(index, {0});
  }

  PINFEED_HD Meaning decode(std::uint32_t next_bits) const {
    const Meaning known = table_[low_bits(next_bits, Alphabet::kIndexBits)];
    if (known.word != 0) return known;
    return search<Alphabet::kIndexBits + 1, kMaxCodeBits>(next_bits,
                                                          Meaning::of(1, Meaning::kInvalid));
  }

 private:
  template <class Visit>
  PINFEED_HD static void for_each_symbol(const CodeLengths& lengths, int bits, const Visit& visit) {
    for (int first = 0; first < Alphabet::kCount; first += 16) {
      const auto words = load<Words4>(&lengths[Alphabet::kFirst + first]);
      PINFEED_UNROLL
      for (int i = 0; i < 16; ++i) {
        if (byte_of(words[i / 4], i % 4) == bits) visit(first + i);
      }
    }
  }

  template <int Shortest, int Longest>
  PINFEED_HD Meaning search(std::uint32_t next_bits, Meaning otherwise) const {
    const auto code = static_cast<int>(reverse_bits(next_bits) >> (32 - kMaxCodeBits));
    int bits = Shortest;
    PINFEED_UNROLL
    for (int i = Shortest; i <= Longest; ++i) bits += code >= limits_[i] ? 1 : 0;
    if (bits > Longest) return otherwise;
    return Alphabet::meaning(symbols_[rank_offsets_[bits] + (code >> (kMaxCodeBits - bits))], bits);
  }

  std::array<Meaning, 1 << Alphabet::kIndexBits> table_;
  // By length: its codes, their end as 15 bits, and what turns one into its rank.
  std::array<int, kMaxCodeBits + 1> counts_;
  std::array<int, kMaxCodeBits + 1> limits_;
  std::array<int, kMaxCodeBits + 1> rank_offsets_;
  /// By rank.
  std::array<std::uint16_t, Alphabet::kCount> symbols_;
};

/// A literal, a match, or what ends a block.
struct Token {
  /// Meaning::kEnd, Meaning::kInvalid or 0.
  std::uint32_t stop;
  /// Of inflated bytes.
  std::uint32_t count;
  /// The same for each of them.
  std::uint32_t symbol;
};

/// A window's bits and codes, in shared memory.
class WindowReader {
 public:
  static constexpr int kThreads = Window::kPieces;

  /// Its places count from here.
  PINFEED_HD static std::uint32_t origin_of(std::uint32_t begin) { return begin / 128 * 128; }

  template <class Team>
  PINFEED_HD void build_codes(Team& team) {
    const auto for_each_length = [&](const auto& step) {
      team.each([&](int thread) {
        // In two warps, so that they work side by side.
        const int bits = thread % 32;
        if (bits < 1 || bits > kMaxCodeBits) return;
        if (thread / 32 == 0) step(literals_, bits);
        if (thread / 32 == 1) step(distances_, bits);
      });
    };
    for_each_length([&](auto& code, int bits) { code.count(lengths, bits); });
    for_each_length([&](auto& code, int bits) { code.sort(lengths, bits); });
    team.each([&](int thread) {
      literals_.fill_table(thread, kThreads);
      distances_.fill_table(thread, kThreads);
    });
  }

  /// One thread's part. Tokens that begin before `end` can then be read.
  PINFEED_HD void fetch(const std::uint32_t* stream, std::uint32_t begin, std::uint32_t end,
                        int thread) {
    const std::uint32_t origin = origin_of(begin);
    copy_together(words_.data(), stream + origin / 32,
                  static_cast<int>((end - origin + kReadAheadBits) / 8), thread, kThreads);
  }

  PINFEED_HD Token next(std::uint32_t& at) const {
    const std::uint32_t bits = peek(words_.data(), at);
    const Meaning first = literals_.decode(bits);
    at += first.bits();
    if ((first.word & Meaning::kMatch) == 0)
      return {first.word & (Meaning::kEnd | Meaning::kInvalid), 1, first.base()};
    const std::uint32_t more_bits = peek(words_.data(), at);
    const Meaning distance = distances_.decode(more_bits);
    at += distance.bits();
    return {distance.word & Meaning::kInvalid, first.value(bits),
            kLink + distance.value(more_bits)};
  }

  CodeLengths lengths;

 private:
  static constexpr std::uint32_t kReadAheadBits = 128;

  Code<LiteralAlphabet> literals_;
  Code<DistanceAlphabet> distances_;
  /// With room to round the origin down, and the end up.
  alignas(16) std::array<std::uint32_t, (Window::kMaxBits + kReadAheadBits + 2 * 128) / 32> words_;
};

}  // namespace pinfeed::vision::detail::gpu::png
