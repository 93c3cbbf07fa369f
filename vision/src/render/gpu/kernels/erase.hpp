#pragma once

#include "render/gpu/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu {

/// Overwrites rectangles of the output. A block owns one placement, and a thread pixels.
struct EraseKernel {
  static constexpr int kThreads = 512;
  static constexpr int kBlocksPerProcessor = 2;
  struct Shared {};

  static std::uint32_t grid(const KernelArgs& args) {
    return args.noise != nullptr ? args.placement_count : 0;
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& /*shared*/, const KernelArgs& args,
                             std::uint32_t block) {
    const PlacementWork& work = args.placements[block];
    const Extent extent = work.place.erasures;
    // One after the other, since they may overlap.
    for (std::size_t at = 0; at < extent.size_bytes; at += sizeof(Erasure)) {
      const auto erasure = load<Erasure>(work.data + extent.at + at);
      team.each([&](int thread) {
        for (int pixel = thread; pixel < erasure.pixels(); pixel += kThreads)
          erasure.write(pixel, work.place, *args.noise, work.tensor);
      });
    }
  }
};

}  // namespace pinfeed::vision::detail::gpu
