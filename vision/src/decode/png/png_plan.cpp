#include "decode/png/png_plan.hpp"

#include <algorithm>

#include "decode/png/kernels/arrange.hpp"
#include "decode/png/kernels/follow.hpp"

namespace pinfeed::vision::detail::gpu {

const PngWork& PngPlan::add(PngWork image, ScratchLayout& scratch) {
  // Encoders write blocks of several KiB. A file with far more is rejected.
  constexpr std::uint32_t kStreamBytesPerWindow = 1024;
  constexpr std::uint32_t kSpareWindows = 64;
  const std::uint32_t stream_bytes = image.layout.stream_bytes;
  image.window_capacity =
      stream_bytes / kStreamBytesPerWindow + std::min(kSpareWindows, stream_bytes);
  if (is_empty_rect(image.area)) image.area = {0, 0, 1, 1};
  image.regions = extend_grid(
      args_.region_count,
      png::kRegionsPerSearch * divide_up(stream_bytes, png::kRegionsPerSearch * png::kRegionBytes));
  image.symbol_tiles = extend_grid(
      args_.symbol_tile_count, divide_up(image.inflated_bytes(), png::FollowKernel::kTileSymbols));
  image.quad_tiles = extend_grid(args_.quad_tile_count, divide_up(image.unit_quads() * image.rows(),
                                                                  png::ArrangeKernel::kThreads));
  image.bands = extend_grid(args_.band_count, divide_up(image.rows(), png::kBandRows));

  image.state_at = scratch.reserve(sizeof(png::FileState));
  image.symbols_at = scratch.reserve(sizeof(png::Symbol) * image.inflated_bytes());
  image.carried_at = scratch.reserve(sizeof(Words4) * image.unit_quads() * image.bands.count);
  ScratchLayout early = scratch;
  image.chunk_starts_at = early.reserve(sizeof(std::uint32_t) * image.layout.chunk_count);
  image.stream_at =
      early.reserve(std::size_t{png::kRegionBytes} * image.regions.count + png::kOverlapBytes);
  image.regions_at = early.reserve(sizeof(png::Region) * image.regions.count);
  image.windows_at = early.reserve(sizeof(png::Window) * image.window_capacity);
  image.picture_at = scratch.reserve(std::max(sizeof(Words4) * image.pixel_quads() * image.rows(),
                                              early.used_bytes - scratch.used_bytes));
  ++args_.image_count;
  return images_.emplace_back(image);
}

PngArgs PngPlan::finish(ScratchLayout& scratch) {
  args_.region_owners_at = scratch.reserve(sizeof(std::uint32_t) * args_.region_count);
  args_.symbol_tile_owners_at = scratch.reserve(sizeof(std::uint32_t) * args_.symbol_tile_count);
  args_.quad_tile_owners_at = scratch.reserve(sizeof(std::uint32_t) * args_.quad_tile_count);
  args_.band_owners_at = scratch.reserve(sizeof(std::uint32_t) * args_.band_count);
  args_.symbol_tile_stride = turn_stride(args_.symbol_tile_count);
  return args_;
}

}  // namespace pinfeed::vision::detail::gpu
