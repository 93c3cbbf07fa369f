#pragma once

#include "render/gpu/kernels/readers.hpp"

// nvcc would leave a large lambda a function, whose captures then go through the stack.
#define PINFEED_INLINED __attribute__((always_inline))

namespace pinfeed::vision::detail::gpu {

/// These take so many registers that they get a kernel of their own.
template <class Op>
concept HeavyOp = std::is_same_v<Op, FilteredWarpOp> || std::is_same_v<Op, PerspectiveOp> ||
    std::is_same_v<Op, ConvolveOp> || Op::kIsHeavy;

/// Runs OperationWork. A thread owns quads, and a block a run of one work's. After a resample a
/// quad is four pixels in a row, which move together. Otherwise it is four in a column, so that the
/// threads of a warp read pixels that lie side by side.
template <ProgramKernel Which>
struct OperationKernel {
  static constexpr bool kIsHeavy = Which == ProgramKernel::heavy_gather;
  static constexpr bool kInRows = Which == ProgramKernel::after_resample;
  /// One for each level of a table.
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = kIsHeavy ? 3 : 5;
  /// Enough to pay for making the tables. Little work is heavy, and small tiles spread those
  /// evenly.
  static constexpr int kQuadsPerTile = (kIsHeavy ? 1 : 3) * kThreads;

  struct Shared {
    Statistics statistics;
    std::array<std::array<std::array<std::uint8_t, 256>, 3>, OperationWork::kMaxFused> tables;
    std::array<std::array<std::uint32_t, 256>, 3> counts;
    std::uint32_t grey_sum;
  };

  static std::uint32_t grid(const KernelArgs& args) { return args.tiles.count; }

  PINFEED_HD static int count_quads(const DevicePicture& out) {
    return kInRows ? out.pitch() / 4 * out.height : out.width * divide_up(out.height, 4);
  }
  static int count_tiles(const DevicePicture& out) {
    return divide_up(count_quads(out), kQuadsPerTile);
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const KernelArgs& args,
                             std::uint32_t block) {
    const OperationWork& work = args.operations[args.owner_of_tile(block)];
    const int first = static_cast<int>(args.tiles.first + block - work.tiles.first) * kQuadsPerTile;
    if (work.reads != Needs::nothing) read_tally(team, shared.statistics, args, work);
    if (work.level_ops != 0 || work.tallies != Needs::nothing) {
      team.each([&](int thread) { prepare_tables(shared, work, thread); });
    }
    team.each([&](int thread) PINFEED_INLINED {
      with_source(args, work, [&](const auto& source) PINFEED_INLINED {
        make_tile(shared, args, work, source, first, thread);
      });
    });
    if (work.tallies != Needs::nothing) {
      team.each([&](int thread) { add_tally(shared, *args.at<Tally>(work.tally_at), thread); });
    }
  }

 private:
  template <class Team>
  PINFEED_HD static void read_tally(Team& team, Statistics& statistics, const KernelArgs& args,
                                    const OperationWork& work) {
    const Tally& tally = *args.at<Tally>(work.read_tally_at);
    team.each([&](int level) {
      for (int c = 0; c < 3; ++c) statistics.below[c][level] = tally.counts[c][level];
      if (level != 0) return;
      statistics.grey_sum = tally.grey_sum;
      statistics.pixels = std::uint64_t{1} * work.in.width * work.in.height;
    });
    for (int c = 0; work.reads == Needs::histogram && c < 3; ++c) {
      team.scan(statistics.below[c], 0U, [](std::uint32_t a, std::uint32_t b) { return a + b; });
    }
  }

  PINFEED_HD static void prepare_tables(Shared& shared, const OperationWork& work, int level) {
    for (int i = 0; i < work.fused_count; ++i) {
      visit_operation(work.fused[i], [&]<class Op>(const Op& op) {
        if constexpr (LevelOp<Op>) {
          for (int c = 0; c < 3; ++c)
            shared.tables[i][c][level] =
                static_cast<std::uint8_t>(op.level(level, c, shared.statistics));
        }
      });
    }
    for (int c = 0; c < 3; ++c) shared.counts[c][level] = 0;
    if (level == 0) shared.grey_sum = 0;
  }

  PINFEED_HD static void add_tally(const Shared& shared, Tally& tally, int level) {
    for (int c = 0; c < 3; ++c) {
      if (shared.counts[c][level] != 0) add_to(tally.counts[c][level], shared.counts[c][level]);
    }
    if (level == 0) add_to(tally.grey_sum, std::uint64_t{shared.grey_sum});
  }

  struct NoGather {
    PINFEED_HD static Pixel at(const PixelGrid& image, int x, int y) { return image.at(x, y); }
  };

  template <class Op>
  struct Columns {
    PixelGrid image;
    Op op;
    int last_row;

    PINFEED_HD Words4 quad(int x, int y) const {
      if constexpr (requires { op.template column<4>(image, x, y); }) {
        return {op.template column<4>(image, x, y)};
      } else if constexpr (kIsHeavy) {
        Words4 pixels{};
        PINFEED_NO_UNROLL
        for (int i = 0; i < 4; ++i)
          pixels = {{pixels[1], pixels[2], pixels[3], op.at(image, x, smaller(y + i, last_row))}};
        return pixels;
      } else {
        Words4 pixels;
        PINFEED_UNROLL
        for (int i = 0; i < 4; ++i) pixels[i] = op.at(image, x, smaller(y + i, last_row));
        return pixels;
      }
    }
  };

  /// A thread has one quad, so it may as well choose the operation there. That leaves the kernel
  /// one copy of the code around it.
  struct HeavyColumns {
    PixelGrid image;
    const Operation& gather;
    int last_row;

    PINFEED_HD Words4 quad(int x, int y) const {
      Words4 pixels{};
      visit_operation(gather, [&]<class Op>(const Op& op) {
        if constexpr (GatherOp<Op> && HeavyOp<Op>)
          pixels = Columns<Op>{image, op, last_row}.quad(x, y);
      });
      return pixels;
    }
  };

  template <class Use>
  PINFEED_HD static void with_source(const KernelArgs& args, const OperationWork& work,
                                     const Use& use) {
    if constexpr (kInRows) {
      use(ResizedRows(args, args.resamples[work.resample]));
    } else {
      const PixelGrid image{work.in.pixels(args), work.in.pitch(),  work.in.width,
                            work.in.height,       work.tables,      work.other.pixels(args),
                            work.other.pitch(),   work.other.width, work.other.height};
      if constexpr (kIsHeavy) {
        use(HeavyColumns{image, *work.gather, work.out.height - 1});
      } else {
        if (work.gather == nullptr) return use(Columns<NoGather>{image, {}, work.out.height - 1});
        visit_operation(*work.gather, [&]<class Op>(const Op& op) PINFEED_INLINED {
          if constexpr (GatherOp<Op> && !HeavyOp<Op>)
            use(Columns<Op>{image, op, work.out.height - 1});
        });
      }
    }
  }

  template <class Source>
  PINFEED_HD static void make_tile(Shared& shared, const KernelArgs& args,
                                   const OperationWork& work, const Source& source, int first,
                                   int thread) {
    const DevicePicture out = work.out;
    const int end = smaller(first + kQuadsPerTile, count_quads(out));
    const int across = kInRows ? out.pitch() / 4 : out.width;
    const int fused_count = work.fused_count;
    const Needs tallies = work.tallies;
    std::uint32_t grey_sum = 0;
    for (int quad = first + thread; quad < end; quad += kThreads) {
      const int x = quad % across * (kInRows ? 4 : 1);
      const int y = quad / across * (kInRows ? 1 : 4);
      const int count = kInRows ? out.width - x : out.height - y;
      Words4 pixels = source.quad(x, y);
      for (int i = 0; i < fused_count; ++i) apply(shared, work, i, pixels);
      const int offset = y * out.pitch() + x;
      write_quad(args.at<Pixel>(out.at) + offset, out.pitch(), pixels, count);
      if (tallies == Needs::nothing) continue;
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (i >= count) break;
        if (tallies == Needs::grey_sum) {
          grey_sum += grey_level(pixels[i]);
        } else {
          for (int c = 0; c < 3; ++c) add_to(shared.counts[c][byte_of(pixels[i], c)], 1U);
        }
      }
    }
    if (tallies == Needs::grey_sum) add_to(shared.grey_sum, grey_sum);
  }

  PINFEED_HD static void write_quad(Pixel* to, int pitch, const Words4& pixels, int count) {
    if constexpr (kInRows) {
      store(to, pixels);
    } else {
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i, to += pitch) {
        if (i < count) *to = pixels[i];
      }
    }
  }

  PINFEED_HD static void apply(const Shared& shared, const OperationWork& work, int number,
                               Words4& pixels) {
    if ((work.level_ops >> number & 1) != 0) {
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) {
        pixels[i] =
            make_pixel([&](int c) { return shared.tables[number][c][byte_of(pixels[i], c)]; });
      }
      return;
    }
    visit_operation(work.fused[number], [&]<class Op>(const Op& held) {
      if constexpr (ColourOp<Op>) {
        const Op op = held;
        PINFEED_UNROLL
        for (int i = 0; i < 4; ++i) pixels[i] = op.pixel(pixels[i]);
      }
    });
  }
};

}  // namespace pinfeed::vision::detail::gpu
