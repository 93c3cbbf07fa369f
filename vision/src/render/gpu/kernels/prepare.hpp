#pragma once

#include "decode/jpeg/kernels/prepare.hpp"
#include "render/gpu/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu {

/// Builds every table that the other kernels read, so that the host builds none.
/// A block owns one piece of work of any kind. A thread owns table entries.
struct PrepareKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 4;
  struct Shared {};

  static std::uint32_t grid(const KernelArgs& args) {
    return args.jpegs.image_count + args.resample_count + args.operation_count +
           args.placement_count;
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& /*shared*/, const KernelArgs& args,
                             std::uint32_t block) {
    team.each([&](int thread) {
      std::uint32_t index = block;
      if (index < args.jpegs.image_count) return prepare_jpeg(args.jpegs, index, thread, kThreads);
      index -= args.jpegs.image_count;
      if (index < args.resample_count) return prepare_resample(args, index, thread);
      index -= args.resample_count;
      if (index < args.operation_count) return prepare_operations(args, index, thread);
      index -= args.operation_count;
      claim(args, args.placements[index].tiles, index, thread);
    });
  }

 private:
  PINFEED_HD static void claim(const KernelArgs& args, GridRange tiles, std::uint32_t owner,
                               int thread) {
    tiles.claim(args.at<std::uint32_t>(args.tile_owners_at), owner, thread, kThreads);
  }

  PINFEED_HD static void prepare_resample(const KernelArgs& args, std::uint32_t index, int thread) {
    const ResampleWork& work = args.resamples[index];
    claim(args, work.tiles, index, thread);
    const ResizeAxis across = ResizeAxis::across(work.op);
    prepare_axis(args, across, work.across, work.weights, thread);
    prepare_axis(args, ResizeAxis::down(work.op), work.down,
                 work.weights == nullptr ? nullptr : work.weights + across.weight_count(), thread);
  }

  PINFEED_HD static void prepare_axis(const KernelArgs& args, const ResizeAxis& axis, AxisWork work,
                                      const std::int32_t* from_host, int thread) {
    auto* weights = args.at<std::int32_t>(work.weights_at);
    for (int output = thread; output < axis.outputs(); output += kThreads) {
      const Taps taps = axis.taps(output);
      args.at<Taps>(work.taps_at)[output] = taps;
      if (from_host == nullptr) axis.weigh(output, taps, weights + output, axis.outputs());
    }
    for (int i = thread; from_host != nullptr && i < axis.weight_count(); i += kThreads)
      weights[i] = from_host[i];
  }

  PINFEED_HD static void prepare_operations(const KernelArgs& args, std::uint32_t index,
                                            int thread) {
    const OperationWork& work = args.operations[index];
    claim(args, work.tiles, index, thread);
    if (work.tallies == Needs::nothing) return;
    Tally& tally = *args.at<Tally>(work.tally_at);
    for (int c = 0; c < 3; ++c) tally.counts[c][thread] = 0;
    if (thread == 0) tally.grey_sum = 0;
  }
};

}  // namespace pinfeed::vision::detail::gpu
