#pragma once

#include "gpu/kernels/resized_rows.hpp"

namespace pinfeed::vision::detail::gpu {

/// Finishes a pass that another follows. A thread owns quads, and a block a run of one view's.
struct AfterPassKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 6;
  static constexpr int kQuadsPerTile = 4 * kThreads;
  struct Shared {};

  static std::uint32_t grid(const KernelArgs& args) { return args.tiles.count; }
  PINFEED_HD static int count_quads(const Picture& out) { return out.pitch() / 4 * out.height; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& /*shared*/, const KernelArgs& args,
                             std::uint32_t block) {
    const OperationJob& job = args.operations[args.owner_of_tile(block)];
    const int first = static_cast<int>(args.tiles.first + block - job.tiles.first) * kQuadsPerTile;
    const int end = smaller(first + kQuadsPerTile, count_quads(job.out));
    const int across = job.out.pitch() / 4;
    team.each([&](int thread) {
      const ResizedRows source(args, args.passes[job.pass]);
      for (int quad = first + thread; quad < end; quad += kThreads) {
        store(args.at<Words4>(job.out.at) + quad, source.quad(quad % across * 4, quad / across));
      }
    });
  }
};

}  // namespace pinfeed::vision::detail::gpu
