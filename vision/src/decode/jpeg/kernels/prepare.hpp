#pragma once

#include "decode/jpeg/jpeg_rules.hpp"
#include "decode/jpeg/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu {

PINFEED_HD int quantisation_step(const std::uint8_t* table, int k) {
  const bool wide = table[0] >= 16;
  return wide ? table[1 + 2 * k] << 8 | table[2 + 2 * k] : table[1 + k];
}

/// One thread's part of building an image's tables. It takes at least 192 threads.
PINFEED_HD void prepare_jpeg(const JpegArgs& args, std::uint32_t index, int thread, int threads) {
  const JpegWork& image = args.images[index];
  JpegTables& tables = args.tables(index);
  for (int c = 0; c < image.header.table_count; ++c) {
    const JpegComponent& component = image.header.components[c];
    tables.codes[c].dc.fill(image.file + component.dc_at, thread, threads);
    tables.codes[c].ac.fill(image.file + component.ac_at, thread, threads);
  }
  if (const int c = thread / 64; c < image.header.component_count) {
    const std::uint8_t* table = image.file + image.header.components[c].quantisation_at;
    const int place = thread % 64;
    const int k = zigzag_index(place);
    tables.dequantisers[c].entries[k] = {quantisation_step(table, k),
                                         static_cast<std::uint32_t>(place)};
  }

  image.chunks.claim(args.at<std::uint32_t>(args.chunk_owners_at), index, thread, threads);
  image.block_tiles.claim(args.at<std::uint32_t>(args.block_tile_owners_at), index, thread,
                          threads);
  for (std::uint32_t i = thread; i < image.chunks.count; i += threads) {
    args.at<ChunkLink>(args.links_at)[image.chunks.first + i].state = 0;
  }
  if (thread == 0) tables.damaged = tables.chunks_taken = 0;
  if (thread == threads - 1) tables.flat_mcu = FlatMcu::of(image.header, image.file);
}

}  // namespace pinfeed::vision::detail::gpu
