#pragma once

#include "gpu/kernels/jobs.hpp"
#include "jpeg/jpeg_rules.hpp"

namespace pinfeed::vision::detail::gpu {

/// Builds every table that the other kernels read, so that the host builds none.
/// A block owns one image, pass or operation. A thread owns table entries.
struct PrepareKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 4;
  struct Shared {};

  static std::uint32_t grid(const KernelArgs& args) {
    return args.image_count + args.pass_count + args.operation_count;
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& /*shared*/, const KernelArgs& args,
                             std::uint32_t block) {
    team.each([&](int thread) {
      if (block < args.image_count) {
        prepare_image(args, block, thread);
      } else if (const std::uint32_t pass = block - args.image_count; pass < args.pass_count) {
        prepare_pass(args, pass, thread);
      } else {
        prepare_operations(args, pass - args.pass_count, thread);
      }
    });
  }

 private:
  PINFEED_HD static void claim(std::uint32_t* owners, GridRange range, std::uint32_t job,
                               int thread) {
    for (std::uint32_t i = thread; i < range.count; i += kThreads) owners[range.first + i] = job;
  }

  PINFEED_HD static void prepare_image(const KernelArgs& args, std::uint32_t index, int thread) {
    const ImageJob& image = args.images[index];
    ImageTables& tables = args.tables(index);
    for (int c = 0; c < image.header.table_count; ++c) {
      const JpegComponent& component = image.header.components[c];
      tables.codes[c].dc.fill(image.file + component.dc_at, thread, kThreads);
      tables.codes[c].ac.fill(image.file + component.ac_at, thread, kThreads);
    }
    if (const int c = thread / 64; c < image.header.component_count) {
      const std::uint8_t* table = image.file + image.header.components[c].quantisation_at;
      const int place = thread % 64;
      const int k = zigzag_index(place);
      tables.dequantisers[c].entries[k] = {quantisation_step(table, k),
                                           static_cast<std::uint32_t>(place)};
    }

    claim(args.at<std::uint32_t>(args.chunk_owners_at), image.chunks, index, thread);
    claim(args.at<std::uint32_t>(args.block_tile_owners_at), image.block_tiles, index, thread);
    for (std::uint32_t i = thread; i < image.chunks.count; i += kThreads) {
      args.at<ChunkLink>(args.links_at)[image.chunks.first + i].state = 0;
    }
    if (thread == 0) tables.damaged = tables.chunks_taken = 0;
    if (thread == kThreads - 1) tables.flat_mcu = FlatMcu::of(image.header, image.file);
  }

  PINFEED_HD static int quantisation_step(const std::uint8_t* table, int k) {
    const bool wide = table[0] >= 16;
    return wide ? table[1 + 2 * k] << 8 | table[2 + 2 * k] : table[1 + k];
  }

  PINFEED_HD static void prepare_pass(const KernelArgs& args, std::uint32_t index, int thread) {
    const PassJob& pass = args.passes[index];
    claim(args.at<std::uint32_t>(args.tile_owners_at), pass.tiles, index, thread);
    const ResizeAxis across = ResizeAxis::across(pass.plan);
    prepare_axis(args, across, pass.across, pass.weights, thread);
    prepare_axis(args, ResizeAxis::down(pass.plan), pass.down,
                 pass.weights == nullptr ? nullptr : pass.weights + across.weight_count(), thread);
  }

  PINFEED_HD static void prepare_axis(const KernelArgs& args, const ResizeAxis& axis, AxisJob job,
                                      const std::int32_t* from_host, int thread) {
    auto* weights = args.at<std::int32_t>(job.weights_at);
    for (int output = thread; output < axis.outputs(); output += kThreads) {
      const Taps taps = axis.taps(output);
      args.at<Taps>(job.taps_at)[output] = taps;
      if (from_host == nullptr) axis.weigh(output, taps, weights + output, axis.outputs());
    }
    for (int i = thread; from_host != nullptr && i < axis.weight_count(); i += kThreads)
      weights[i] = from_host[i];
  }

  PINFEED_HD static void prepare_operations(const KernelArgs& args, std::uint32_t index,
                                            int thread) {
    const OperationJob& job = args.operations[index];
    claim(args.at<std::uint32_t>(args.tile_owners_at), job.tiles, index, thread);
    if (job.tallies == Needs::nothing) return;
    Tally& tally = *args.at<Tally>(job.tally_at);
    for (int c = 0; c < 3; ++c) tally.counts[c][thread] = 0;
    if (thread == 0) tally.grey_sum = 0;
  }
};

}  // namespace pinfeed::vision::detail::gpu
