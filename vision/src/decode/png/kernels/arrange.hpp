#pragma once

#include "decode/png/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu::png {

/// Where a quad of units lies in the picture: in place of the first of its own pixels.
PINFEED_HD std::ptrdiff_t place_of_quad(const PngWork& image, int quad, int y) {
  return std::ptrdiff_t{y} * image.pixel_quads() +
         std::ptrdiff_t{quad} * image.layout.pixels_per_unit();
}

PINFEED_HD Words4* carried_row(const PngArgs& args, const PngWork& image, int band) {
  return args.at<Words4>(image.carried_at) + std::ptrdiff_t{band} * image.unit_quads();
}

/// Copies the filtered units into the picture, each as one word. A filter treats each byte of a
/// unit on its own, so alpha and the low bytes of 16 bits are left out. The fourth byte is the
/// row's filter. A thread owns a quad.
struct ArrangeKernel {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerProcessor = 6;
  struct Shared {};

  static std::uint32_t grid(const PngArgs& args) { return args.quad_tile_count; }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& /*shared*/, const PngArgs& args,
                             std::uint32_t block) {
    const PngWork& image = args.owner(args.quad_tile_owners_at, block);
    if (!args.state(image).has_symbols()) return;
    const PngLayout layout = image.layout;
    team.each([&](int thread) {
      const int number = static_cast<int>(block - image.quad_tiles.first) * kThreads + thread;
      const int y = number / image.unit_quads();
      const int quad = number % image.unit_quads();
      if (y >= image.rows()) return;
      if (y % kBandRows == 0) carried_row(args, image, y / kBandRows)[quad] = {};
      const Symbol* row =
          args.at<Symbol>(image.symbols_at) + std::ptrdiff_t{y} * layout.row_bytes();
      const int step = layout.has_rgb() ? layout.sample_bytes() : 0;
      Words4 units;
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int at = smaller(1 + (4 * quad + i) * layout.unit_bytes(),
                               layout.row_bytes() - layout.unit_bytes());
        units[i] = rgb_pixel(row[at], row[at + step], row[at + 2 * step]) | std::uint32_t{row[0]}
                                                                                << 24;
      }
      store(args.at<Words4>(image.picture_at) + place_of_quad(image, quad, y), units);
    });
  }
};

}  // namespace pinfeed::vision::detail::gpu::png
