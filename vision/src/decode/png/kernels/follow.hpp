#pragma once

#include "decode/png/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu::png {

/// Follows each link to its byte, and adds up the Adler-32. A block of threads owns a tile of
/// symbols, and a thread every kThreads-th of those.
///
/// After each step a thread stores how far it has come, so that others who pass there skip ahead.
/// They may read the old symbol or the new one: both lead to the same byte. The files take turns,
/// so that most links end in tiles that are done.
struct FollowKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 6;
  /// Both 4 and 16 were slower.
  static constexpr int kPerThread = 8;
  static constexpr std::uint32_t kTileSymbols = kThreads * kPerThread;

  struct Sums {
    std::uint32_t plain;
    /// Each byte times its place in the tile.
    std::uint32_t weighted;
  };
  struct Shared {
    std::array<Sums, kThreads + 1> sums;
    std::uint32_t tile;
  };

  static std::uint32_t grid(const PngArgs& args) { return args.symbol_tile_count; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const PngArgs& args, std::uint32_t block) {
    const auto turn = static_cast<std::uint32_t>(std::uint64_t{block} * args.symbol_tile_stride %
                                                 args.symbol_tile_count);
    const PngWork& image = args.owner(args.symbol_tile_owners_at, turn);
    FileState& state = args.state(image);
    if (!state.has_symbols()) return;
    team.each([&](int thread) {
      if (thread == 0) shared.tile = take_next(state.symbol_tiles_taken);
    });
    auto& sums = shared.sums;
    const std::uint32_t first = shared.tile * kTileSymbols;
    const std::uint32_t left = image.inflated_bytes() - first;
    team.each([&](int thread) {
      sums[thread] = follow_links(args.at<Symbol>(image.symbols_at) + first, left, thread);
    });
    team.scan(sums, Sums{}, [](Sums a, Sums b) {
      return Sums{a.plain + b.plain, a.weighted + b.weighted};
    });
    team.each([&](int thread) {
      if (thread != 0) return;
      const std::uint64_t plain = sums[kThreads].plain;
      add_to(state.sum, plain);
      add_to(state.weighted_sum, plain * left - sums[kThreads].weighted);
    });
  }

 private:
  PINFEED_HD static Sums follow_links(Symbol* tile, std::uint32_t count, int thread) {
    const auto place = [thread](int i) -> std::uint32_t { return i * kThreads + thread; };
    // A link in here may be longer than a Symbol can hold.
    std::array<std::uint32_t, kPerThread> own;
    std::uint32_t all = 0;
    PINFEED_UNROLL
    for (int i = 0; i < kPerThread; ++i) all |= own[i] = place(i) < count ? tile[place(i)] : 0;
    while (all >= kLink) {
      // All loads come first, so that they overlap.
      std::array<std::uint32_t, kPerThread> found{};
      PINFEED_UNROLL
      for (int i = 0; i < kPerThread; ++i) {
        if (own[i] >= kLink) found[i] = observe(tile[static_cast<int>(place(i) + kLink - own[i])]);
      }
      all = 0;
      PINFEED_UNROLL
      for (int i = 0; i < kPerThread; ++i) {
        if (own[i] < kLink) continue;
        all |= own[i] = found[i] < kLink ? found[i] : own[i] + found[i] - kLink;
        if (own[i] <= kMaxSymbol) publish(tile[place(i)], static_cast<Symbol>(own[i]));
      }
    }
    Sums sums{};
    PINFEED_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      sums.plain += own[i];
      sums.weighted += own[i] * place(i);
    }
    return sums;
  }
};

}  // namespace pinfeed::vision::detail::gpu::png
