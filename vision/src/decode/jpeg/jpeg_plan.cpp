#include "decode/jpeg/jpeg_plan.hpp"

#include <algorithm>

#include "decode/jpeg/kernels/blocks.hpp"

namespace pinfeed::vision::detail::gpu {
namespace {

Rect mcus_under(Rect area, const JpegHeader& header) {
  if (is_empty_rect(area)) return {};
  // Along a halved axis, a pixel also reads the chroma sample of its neighbour.
  const int more_x = header.components[0].across - header.components[1].across;
  const int more_y = header.components[0].down - header.components[1].down;
  const int left = std::max(area.x - more_x, 0) / header.mcu_width();
  const int top = std::max(area.y - more_y, 0) / header.mcu_height();
  const int right = (std::min(area.x + area.width + more_x, header.width) - 1) / header.mcu_width();
  const int bottom =
      (std::min(area.y + area.height + more_y, header.height) - 1) / header.mcu_height();
  return {left, top, right - left + 1, bottom - top + 1};
}

/// Subsampled scans take the most rounds to synchronise, so they start first.
void place_chunks(std::span<JpegWork> images) {
  std::uint32_t grid = 0;
  for (const bool subsampled : {true, false}) {
    for (JpegWork& image : images) {
      if ((image.header.blocks_per_mcu() > 3) != subsampled) continue;
      image.chunks = extend_grid(grid, image.chunks.count);
    }
  }
}

/// The chunks of one image finish one after the other. Large photos therefore take turns, so that
/// the GPU is not filled with blocks that wait in the same line.
std::uint32_t choose_chunk_stride(const JpegArgs& args) {
  constexpr std::uint32_t kLongScanChunks = 16;
  return args.chunk_count <= kLongScanChunks * args.image_count ? 1 : turn_stride(args.chunk_count);
}

}  // namespace

std::int32_t JpegPlan::add(JpegWork image, Rect area, ScratchLayout& scratch) {
  image.mcus = mcus_under(area, image.header);
  std::size_t blocks = 0;
  int tiles = 0;
  for (int c = 0; c < image.header.component_count; ++c) {
    const auto count = static_cast<std::size_t>(image.blocks_across(c)) * image.blocks_down(c);
    image.plane_at[c] = scratch.reserve(64 * count);
    blocks += count;
    tiles += BlocksKernel::count_tiles(image, c);
  }
  image.index_at = scratch.reserve(sizeof(BlockEntry) * blocks);
  image.block_tiles = extend_grid(args_.block_tile_count, tiles);
  image.chunks.count = count_chunks(image.header);
  args_.chunk_count += image.chunks.count;
  args_.max_table_count = std::max(args_.max_table_count, image.header.table_count);
  images_.push_back(image);
  return static_cast<std::int32_t>(args_.image_count++);
}

std::size_t JpegPlan::pending_bytes() const {
  return sizeof(JpegTables) * args_.image_count + std::size_t{kStreamBytes} * args_.chunk_count;
}

JpegArgs JpegPlan::finish(ScratchLayout& scratch) {
  place_chunks(images_);
  args_.chunk_stride = choose_chunk_stride(args_);
  args_.tables_at = scratch.reserve(sizeof(JpegTables) * args_.image_count);
  args_.links_at = scratch.reserve(sizeof(ChunkLink) * args_.chunk_count);
  args_.streams_at = scratch.reserve(std::size_t{kStreamBytes} * args_.chunk_count);
  args_.chunk_owners_at = scratch.reserve(sizeof(std::uint32_t) * args_.chunk_count);
  args_.block_tile_owners_at = scratch.reserve(sizeof(std::uint32_t) * args_.block_tile_count);
  return args_;
}

}  // namespace pinfeed::vision::detail::gpu
