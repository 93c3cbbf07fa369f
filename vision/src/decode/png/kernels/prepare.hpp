#pragma once

#include "decode/png/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu::png {

PINFEED_HD std::uint32_t big_endian_at(const std::uint8_t* bytes) {
  return std::uint32_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/// Lists a file's IDAT chunks, and claims its blocks in the other grids. A block owns a file.
struct PrepareKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 4;
  struct Shared {};

  static std::uint32_t grid(const PngArgs& args) { return args.image_count; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& /*shared*/, const PngArgs& args,
                             std::uint32_t block) {
    const PngWork image = args.images[block];
    team.each([&](int thread) {
      const auto claim = [&](GridRange range, std::size_t owners_at) {
        range.claim(args.at<std::uint32_t>(owners_at), block, thread, kThreads);
      };
      claim(image.regions, args.region_owners_at);
      claim(image.symbol_tiles, args.symbol_tile_owners_at);
      claim(image.quad_tiles, args.quad_tile_owners_at);
      claim(image.bands, args.band_owners_at);
      if (thread == 0) args.state(image) = {};
      list_chunks(image, args.at<std::uint32_t>(image.chunk_starts_at), thread);
    });
  }

 private:
  PINFEED_HD static void list_chunks(const PngWork& image, std::uint32_t* starts, int thread) {
    const PngLayout& layout = image.layout;
    if (layout.chunk_bytes != 0) {
      for (std::uint32_t i = thread; i < layout.chunk_count; i += kThreads)
        starts[i] = i * layout.chunk_bytes;
    } else if (thread == 0) {
      std::uint32_t start = 0;
      for (std::uint32_t i = 0; i < layout.chunk_count; ++i) {
        starts[i] = start;
        const std::uint32_t length_at = layout.stream_at + start + i * kChunkFrameBytes - 8;
        start += smaller(big_endian_at(image.file + length_at), layout.stream_bytes - start);
      }
    }
  }
};

}  // namespace pinfeed::vision::detail::gpu::png
