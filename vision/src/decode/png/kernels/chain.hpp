#pragma once

#include "decode/png/kernels/prepare.hpp"

namespace pinfeed::vision::detail::gpu::png {

/// Goes from the first segment to the one that begins where it ends, and so on. That gives each its
/// offset, and passes the false starts by. One thread owns a file.
struct ChainKernel {
  static constexpr int kThreads = 32;
  static constexpr int kBlocksPerProcessor = 8;
  struct Shared {};

  static std::uint32_t grid(const PngArgs& args) { return args.image_count; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& /*shared*/, const PngArgs& args,
                             std::uint32_t block) {
    team.each([&](int thread) {
      if (thread == 0) follow_segments(args, args.images[block]);
    });
  }

 private:
  PINFEED_HD static void follow_segments(const PngArgs& args, const PngWork& image) {
    auto* regions = args.at<Region>(image.regions_at);
    const std::uint32_t size_bytes = image.inflated_bytes();
    std::uint32_t offset = 0;
    Region region{};
    while (region.ends_stream == 0) {
      Region& next = regions[region.end / kRegionBits];
      region = next;
      if (region.end == kNowhere || region.inflated_bytes > size_bytes - offset) return;
      next.offset = offset;
      offset += region.inflated_bytes;
    }
    const std::uint32_t adler_at = divide_up(region.end, 8U);
    if (offset != size_bytes || adler_at + kAdlerBytes > image.layout.stream_bytes) return;
    FileState& state = args.state(image);
    state.stored_adler = big_endian_at(args.at<std::uint8_t>(image.stream_at) + adler_at);
    state.is_whole = 1;
  }
};

}  // namespace pinfeed::vision::detail::gpu::png
