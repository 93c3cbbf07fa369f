#pragma once

#include "decode/jpeg/kernels/prepare.hpp"
#include "render/gpu/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu {

/// Builds every table that the other kernels read, so that the host builds none.
/// A block owns one piece of work of any kind. A thread owns table entries.
struct PrepareKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 4;

  struct Shared {
    /// For each axis of a resize, a bit for each thread's answer to weight_bits().
    std::array<std::uint32_t, 2> weight_bits;
  };

  static std::uint32_t grid(const KernelArgs& args) {
    return args.jpegs.image_count + args.resample_count + args.operation_count +
           args.placement_count;
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const KernelArgs& args,
                             std::uint32_t block) {
    if (const std::uint32_t index = block - args.jpegs.image_count; index < args.resample_count)
      return prepare_resample(team, shared, args, index);
    team.each([&](int thread) {
      std::uint32_t index = block;
      if (index < args.jpegs.image_count) return prepare_jpeg(args.jpegs, index, thread, kThreads);
      index -= args.jpegs.image_count + args.resample_count;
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

  template <class Team>
  PINFEED_HD static void prepare_resample(Team& team, Shared& shared, const KernelArgs& args,
                                          std::uint32_t index) {
    const ResampleWork& work = args.resamples[index];
    const ResizeAxis across = ResizeAxis::across(work.op);
    const ResizeAxis down = ResizeAxis::down(work.op);
    team.each([&](int thread) {
      if (thread < 2) shared.weight_bits[thread] = 1U << ResizeAxis::kWeightBits;
    });
    if (is_torch(work.op.arithmetic)) {
      team.each([&](int thread) {
        set_bits(shared.weight_bits[0], 1U << across.weight_bits(thread, kThreads));
        set_bits(shared.weight_bits[1], 1U << down.weight_bits(thread, kThreads));
      });
    }
    team.each([&](int thread) {
      claim(args, work.tiles, index, thread);
      prepare_axis(args, across, work.across, lowest_one(shared.weight_bits[0]), work.weights,
                   thread);
      prepare_axis(args, down, work.down, lowest_one(shared.weight_bits[1]),
                   work.weights == nullptr ? nullptr : work.weights + across.weight_count(),
                   thread);
    });
  }

  PINFEED_HD static void prepare_axis(const KernelArgs& args, const ResizeAxis& axis, AxisWork work,
                                      int bits, const std::int32_t* from_host, int thread) {
    auto* weights = args.at<std::int32_t>(work.weights_at);
    for (int output = thread; output < axis.outputs(); output += kThreads) {
      const Taps taps = axis.taps(output);
      args.at<Taps>(work.taps_at)[output] = taps;
      if (from_host == nullptr) axis.weigh(output, taps, bits, weights + output, axis.outputs());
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
