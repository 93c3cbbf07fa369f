#pragma once

#include "decode/png/kernels/block_header.hpp"

namespace pinfeed::vision::detail::gpu::png {

/// Joins the IDAT chunks, and tries every bit of the stream as the start of a block with codes of
/// its own. A block of threads owns a few regions. Of random places one in eighteen has the right
/// first bits, one in several thousand also a complete code for the lengths, and next to none a
/// whole header. A start that is missed only makes the segment before it longer.
struct SearchKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 6;
  static constexpr std::uint32_t kBytes = kRegionsPerSearch * kRegionBytes;

  struct Shared {
    alignas(16) std::array<std::uint32_t, (kBytes + kOverlapBytes) / 4> words;
    /// For three lengths, how many of 128 bit patterns their codes take.
    std::array<std::uint8_t, 512> shares;
    /// The places with a complete code, as far as they fit.
    std::array<std::uint32_t, kThreads> suspects;
    std::uint32_t suspect_count;
    std::array<std::uint32_t, kRegionsPerSearch> starts;
  };

  static std::uint32_t grid(const PngArgs& args) { return args.region_count / kRegionsPerSearch; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const PngArgs& args, std::uint32_t block) {
    const PngWork& image = args.owner(args.region_owners_at, block * kRegionsPerSearch);
    const std::uint32_t first_region = block * kRegionsPerSearch - image.regions.first;
    const std::uint32_t first_bit = first_region * kRegionBits;
    const std::uint32_t bits_left = image.stream_bits() - first_bit;

    team.each([&](std::uint32_t thread) {
      const bool is_last = bits_left <= 8 * kBytes;
      for (std::uint32_t at = 16 * thread; at < kBytes + kOverlapBytes; at += 16 * kThreads) {
        const Words4 words = gather(args, image, first_bit / 8 + at);
        store(&shared.words[at / 4], words);
        if (at < kBytes || is_last)
          store(args.at<std::byte>(image.stream_at) + first_bit / 8 + at, words);
      }
      for (std::uint32_t i = thread; i < 512; i += kThreads)
        shared.shares[i] = share_of(i & 7) + share_of(i >> 3 & 7) + share_of(i >> 6);
      if (thread == 0) shared.suspect_count = 0;
      if (thread < kRegionsPerSearch)
        shared.starts[thread] = first_region + thread == 0 ? 8 * kZlibHeaderBytes : kNowhere;
    });
    team.each([&](int thread) {
      // The first region has its start.
      const int first_word = first_region == 0 ? kRegionBytes / 4 : 0;
      for (int word = first_word + 2 * thread; word < int{kBytes / 4}; word += 2 * kThreads)
        list_suspects(shared, word, bits_left < kLastBlockBits);
    });
    team.each([&](std::uint32_t thread) {
      if (thread >= shared.suspect_count) return;
      const std::uint32_t at = shared.suspects[thread];
      const auto ignore = [](std::uint32_t /*place*/, std::uint32_t /*length*/) {};
      if (read_code_lengths(shared.words.data(), at, ignore) < bits_left)
        keep_smaller(shared.starts[at / kRegionBits], first_bit + at);
    });
    team.each([&](std::uint32_t thread) {
      if (thread >= kRegionsPerSearch) return;
      args.at<Region>(image.regions_at)[first_region + thread] = {
          .start = shared.starts[thread], .end = kNowhere, .offset = kNowhere};
    });
  }

 private:
  /// The last block is looked for only this near the end, which halves the work elsewhere.
  static constexpr std::uint32_t kLastBlockBits = 8 * (56 << 10);

  PINFEED_HD static int share_of(std::uint32_t length) { return 128 >> length & 127; }

  /// 16 bytes of the stream, from byte `at` on.
  PINFEED_HD static Words4 gather(const PngArgs& args, const PngWork& image, std::uint32_t at) {
    const PngLayout& layout = image.layout;
    const std::uint32_t* starts = args.at<std::uint32_t>(image.chunk_starts_at);
    const auto end_of = [&](std::uint32_t chunk) {
      return chunk + 1 < layout.chunk_count ? starts[chunk + 1] : layout.stream_bytes;
    };
    Words4 words{};
    if (at >= layout.stream_bytes) return words;
    std::uint32_t chunk = 0;
    if (layout.chunk_bytes != 0) {
      chunk = smaller(at / layout.chunk_bytes, layout.chunk_count - 1);
    } else {
      for (std::uint32_t past = layout.chunk_count; past - chunk > 1;) {
        const std::uint32_t middle = (chunk + past) / 2;
        (starts[middle] <= at ? chunk : past) = middle;
      }
    }
    if (at + 16 <= end_of(chunk)) {
      // The fifth word ends within the chunk's CRC at the latest.
      const std::uint32_t from = layout.stream_at + at + chunk * kChunkFrameBytes;
      const std::uint8_t* aligned = image.file + (from & ~3U);
      PINFEED_UNROLL
      for (std::size_t i = 0; i < 4; ++i) {
        words[i] = shift_out(load<std::uint32_t>(aligned + 4 * i + 4),
                             load<std::uint32_t>(aligned + 4 * i), 8 * from);
      }
      return words;
    }
    PINFEED_UNROLL
    for (int i = 0; i < 16; ++i) {
      if (at + i >= layout.stream_bytes) continue;
      while (at + i >= end_of(chunk)) ++chunk;
      const std::uint32_t byte = image.file[layout.stream_at + at + i + chunk * kChunkFrameBytes];
      words[i / 4] |= byte << 8 * (i % 4);
    }
    return words;
  }

  /// A bit for each place in a word that has the type of such a block, and counts of codes in
  /// range. A complete code of distances has one of four bits or fewer. That length comes twelfth
  /// in the header, so the top bit of the count of lengths is set.
  PINFEED_HD static std::uint32_t likely_starts(const Shared& shared, int word, bool may_be_last) {
    const auto bit = [&](int i) {
      return shift_out(shared.words[word + 1], shared.words[word], i);
    };
    return (may_be_last ? ~0U : ~bit(0)) & ~bit(1) & bit(2) & bit(16) &
           ~(bit(4) & bit(5) & bit(6) & bit(7)) & ~(bit(9) & bit(10) & bit(11) & bit(12));
  }

  /// Two words at a time, so that the threads of a warp have about as many places each.
  PINFEED_HD static void list_suspects(Shared& shared, int word, bool may_be_last) {
    std::uint32_t low = likely_starts(shared, word, may_be_last);
    std::uint32_t high = likely_starts(shared, word + 1, may_be_last);
    while ((low | high) != 0) {
      const std::uint32_t at = 32 * word + (low != 0 ? 0 : 32) + lowest_one(low != 0 ? low : high);
      high &= low != 0 ? high : high - 1;
      low &= low - 1;
      const StoredLengthCode code(shared.words.data(), at);
      int share = 0;
      PINFEED_UNROLL
      for (int i = 0; i < 7; ++i) share += shared.shares[code.lengths >> 9 * i & 511];
      if (share != 128) continue;
      if (const std::uint32_t slot = take_next(shared.suspect_count); slot < kThreads)
        shared.suspects[slot] = at;
    }
  }
};

}  // namespace pinfeed::vision::detail::gpu::png
