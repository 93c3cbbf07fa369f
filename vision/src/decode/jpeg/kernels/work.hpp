#pragma once

#include "decode/jpeg/jpeg_header.hpp"
#include "decode/jpeg/kernels/flat_mcu.hpp"
#include "decode/jpeg/kernels/huffman.hpp"
#include "decode/jpeg/kernels/sync_points.hpp"
#include "program/geometry.hpp"
#include "program/grid.hpp"
#include "program/pixel.hpp"

// What the host tells the JPEG kernels, and what they leave for each other.

namespace pinfeed::vision::detail::gpu {

/// One JPEG to decode.
struct JpegWork {
  const std::uint8_t* file = nullptr;
  /// Names it in the SyncPointTable.
  std::uint64_t key = 0;
  JpegHeader header;
  /// Set if the kernels reject it.
  std::uint32_t* rejection = nullptr;
  /// The MCUs that its programs read.
  Rect mcus;
  GridRange chunks;
  GridRange block_tiles;
  /// A BlockEntry for each block of those MCUs, in the order of the scan.
  std::size_t index_at = 0;
  /// The samples of those MCUs, by component.
  std::array<std::size_t, 3> plane_at{};

  PINFEED_HD int blocks_across(int c) const { return mcus.width * header.components[c].across; }
  PINFEED_HD int blocks_down(int c) const { return mcus.height * header.components[c].down; }
};

struct alignas(16) Dequantiser {
  struct alignas(8) Entry {
    std::int32_t step;
    /// In the block, row by row.
    std::uint32_t place;
  };
  /// In zigzag order.
  std::array<Entry, 64> entries;
};

struct JpegTables {
  std::array<CodeTables, 3> codes;
  std::array<Dequantiser, 3> dequantisers;
  FlatMcu flat_mcu;
  /// Set by the scan kernel if the index cannot be trusted.
  std::uint32_t damaged;
  std::uint32_t chunks_taken;
};

/// All that is needed to decode a block on its own.
struct alignas(8) BlockEntry {
  /// Of its first AC code, in bits from the image's first chunk.
  std::uint32_t position;
  std::int32_t dc;
};

/// What a chunk tells the next one while both are running.
struct ChunkLink {
  std::uint32_t state;
  /// A Summary of the scan up to here, valid once the state is final.
  std::array<std::uint32_t, 4> total;
};

struct JpegArgs : ScratchArgs {
  const JpegWork* images = nullptr;
  SyncPointTable sync_points;

  std::uint32_t image_count = 0;
  std::uint32_t chunk_count = 0;
  std::uint32_t block_tile_count = 0;
  std::int32_t max_table_count = 0;
  /// Block b of the scan kernel works for the owner of chunk b * chunk_stride % chunk_count.
  std::uint32_t chunk_stride = 1;

  std::size_t tables_at = 0;
  std::size_t links_at = 0;
  /// The chunks without their byte stuffing.
  std::size_t streams_at = 0;
  // For each block of a grid, the number of its image.
  std::size_t chunk_owners_at = 0;
  std::size_t block_tile_owners_at = 0;

  PINFEED_HD JpegTables& tables(std::uint32_t image) const {
    return at<JpegTables>(tables_at)[image];
  }
};

}  // namespace pinfeed::vision::detail::gpu
