#pragma once

#include <vector>

#include "gpu/kernels/flat_mcu.hpp"
#include "gpu/kernels/huffman.hpp"
#include "gpu/kernels/sync_points.hpp"
#include "jpeg/jpeg_header.hpp"
#include "ops/levels.hpp"
#include "ops/program.hpp"
#include "ops/resize_axis.hpp"

// What the host tells the kernels, and what they leave for each other. A member that ends in _at is
// an offset into the scratch memory.

namespace pinfeed::vision::detail::gpu {

/// The blocks of one kernel's grid that belong to a job.
struct GridRange {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

/// One JPEG to decode.
struct ImageJob {
  const std::uint8_t* file = nullptr;
  /// Names it in the SyncPointTable.
  std::uint64_t key = 0;
  JpegHeader header;
  /// In the batch.
  std::uint32_t row = 0;
  /// The MCUs that its views read.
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

/// The resize weights of one axis.
struct AxisJob {
  /// Taps for each output.
  std::size_t taps_at = 0;
  /// By tap, then by output.
  std::size_t weights_at = 0;
};

/// An image in scratch memory, between two kernels.
struct Picture {
  std::size_t at = 0;
  std::int32_t width = 0;
  std::int32_t height = 0;

  /// In pixels: rows are read four pixels at a time.
  PINFEED_HD int pitch() const { return divide_up(width, 4) * 4; }
};

/// One ViewPlan. The rows kernel does its horizontal half, and whoever reads it the vertical half.
struct PassJob {
  /// A view's first pass reads a JPEG, which has only its size in `source`.
  std::uint32_t image = 0;
  Picture source;
  ViewPlan plan;
  AxisJob across;
  AxisJob down;
  /// Both axes' weights, if the host has made them.
  const std::int32_t* weights = nullptr;
  /// The rows of the crop that the window reads.
  Taps rows{};
  /// Those rows after the horizontal half.
  Picture narrowed;
  /// The output columns of one tile.
  std::int32_t tile_columns = 0;
  GridRange tiles;
};

/// What one job finds out about the image that it writes, for the next one's first operation.
struct Tally {
  std::array<std::array<std::uint32_t, 256>, 3> counts;
  std::uint64_t grey_sum;
};

/// As much of a program as can be done in one go over the pixels. It reads them from a pass,
/// through a GatherOp, or as they are, and then applies operations on single pixels.
struct OperationJob {
  static constexpr int kMaxFused = 6;

  /// For the kernel after_pass.
  std::uint32_t pass = 0;
  Picture in;
  const Operation* gather = nullptr;
  const Operation* fused = nullptr;
  const std::int32_t* tables = nullptr;
  std::uint8_t fused_count = 0;
  /// A bit for each of those that is a LevelOp.
  std::uint8_t level_ops = 0;
  /// What the first of them needs, and what the next job's first does.
  Needs reads = Needs::nothing;
  Needs tallies = Needs::nothing;
  std::size_t read_tally_at = 0;
  std::size_t tally_at = 0;
  Picture out;
  GridRange tiles;
};

/// Where the finished pixels of one view of one row come from.
struct ViewJob {
  /// Set if a worker has made them: height, width, channels.
  const std::uint8_t* from_worker = nullptr;
  /// A pass, or else the picture.
  std::int32_t pass = -1;
  std::uint32_t erasure_count = 0;
  Picture picture{};
  const Erasure* erasures = nullptr;
};

/// Where one view of all rows goes.
struct OutputJob : ElementFormat {
  void* data = nullptr;
  std::int32_t element_bytes = 0;
  alignas(16) Levels levels{};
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

struct ImageTables {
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

/// What every kernel of a round gets.
struct KernelArgs {
  std::byte* scratch = nullptr;
  const ImageJob* images = nullptr;
  const PassJob* passes = nullptr;
  const OperationJob* operations = nullptr;
  /// By row, then by view.
  const ViewJob* views = nullptr;
  const OutputJob* outputs = nullptr;
  std::uint32_t* rejections = nullptr;
  SyncPointTable sync_points;

  std::uint32_t first_row = 0;
  std::uint32_t row_count = 0;
  std::uint32_t view_count = 0;
  std::uint32_t image_count = 0;
  std::uint32_t chunk_count = 0;
  std::uint32_t block_tile_count = 0;
  std::uint32_t pass_count = 0;
  std::uint32_t operation_count = 0;
  bool erases = false;
  /// Those of this launch, among the tiles of all passes and operations.
  GridRange tiles;
  std::uint32_t output_tiles_per_view = 0;
  std::int32_t max_table_count = 0;
  /// Block b of the scan kernel works for the owner of chunk b * chunk_stride % chunk_count.
  std::uint32_t chunk_stride = 1;

  std::size_t tables_at = 0;
  std::size_t links_at = 0;
  /// The chunks without their byte stuffing.
  std::size_t streams_at = 0;
  // For each block of a grid, the number of its job.
  std::size_t chunk_owners_at = 0;
  std::size_t block_tile_owners_at = 0;
  std::size_t tile_owners_at = 0;

  template <class T>
  PINFEED_HD T* at(std::size_t offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }
  PINFEED_HD ImageTables& tables(std::uint32_t image) const {
    return at<ImageTables>(tables_at)[image];
  }
  PINFEED_HD std::uint32_t owner_of_tile(std::uint32_t block) const {
    return at<std::uint32_t>(tile_owners_at)[tiles.first + block];
  }
};

/// The kernels that run a program. Views differ in their programs, so these are launched in this
/// order again and again, each for all the views that need it next.
enum class ProgramKernel : std::uint8_t {
  rows_of_jpegs,
  rows_of_pictures,
  after_pass,
  gather,
  heavy_gather
};
inline constexpr std::size_t kProgramKernels = 5;

/// The rows of a batch that share scratch memory, and are made by one series of launches.
struct KernelRound {
  KernelArgs args;
  /// By launch, whose kernel is its number modulo kProgramKernels.
  std::vector<GridRange> launches;
};

}  // namespace pinfeed::vision::detail::gpu
