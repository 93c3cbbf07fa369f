#pragma once

#include "gpu/kernels/jobs.hpp"

namespace pinfeed::vision::detail::gpu {

/// Overwrites rectangles of the output. A block owns one view of one row, and a thread pixels.
struct EraseKernel {
  static constexpr int kThreads = 512;
  static constexpr int kBlocksPerProcessor = 2;
  struct Shared {};

  static std::uint32_t grid(const KernelArgs& args) {
    return args.erases ? args.row_count * args.view_count : 0;
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& /*shared*/, const KernelArgs& args,
                             std::uint32_t block) {
    const ViewJob& view = args.views[block];
    const OutputJob& output = args.outputs[block % args.view_count];
    const std::size_t row = args.first_row + block / args.view_count;
    void* elements = static_cast<char*>(output.data) +
                     row * output.channels * output.height * output.width * output.element_bytes;
    // One after the other, since they may overlap.
    for (std::uint32_t i = 0; i < view.erasure_count; ++i) {
      const Erasure erasure = view.erasures[i];
      team.each([&](int thread) {
        for (int pixel = thread; pixel < erasure.pixels(); pixel += kThreads)
          erasure.write(pixel, output, elements);
      });
    }
  }
};

}  // namespace pinfeed::vision::detail::gpu
