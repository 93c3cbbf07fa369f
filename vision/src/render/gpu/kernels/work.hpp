#pragma once

#include <vector>

#include "decode/jpeg/kernels/work.hpp"
#include "decode/png/kernels/work.hpp"
#include "program/erasure.hpp"
#include "program/ops/pillow/resize_axis.hpp"
#include "program/program.hpp"

// What the host tells the kernels, and what they leave for each other.

namespace pinfeed::vision::detail::gpu {

/// The resize weights of one axis.
struct AxisWork {
  /// Taps for each output.
  std::size_t taps_at = 0;
  /// By tap, then by output.
  std::size_t weights_at = 0;
};

/// An image in device memory.
struct DevicePicture {
  /// Null for one in the scratch memory.
  const Pixel* from_worker = nullptr;
  std::size_t at = 0;
  std::int32_t width = 0;
  std::int32_t height = 0;

  /// In pixels: rows are read four pixels at a time.
  PINFEED_HD int pitch() const { return divide_up(width, 4) * 4; }
  PINFEED_HD const Pixel* pixels(const ScratchArgs& args) const {
    return from_worker != nullptr ? from_worker : args.at<Pixel>(at);
  }
};

/// An image as a ResampleOp can read it.
struct ResampleSource {
  Size size;
  /// A JPEG's number, or else the image is in `pixels`.
  std::int32_t jpeg = -1;
  /// Where those begin, if only a part is there. Its x is a multiple of 4.
  Point origin{};
  DevicePicture pixels{};
  /// The resample that makes it, in place of the pixels, while its vertical half is still to do.
  std::int32_t resample = -1;
};

/// One ResampleOp. The rows kernel does its horizontal half, and whoever reads it the vertical one.
struct ResampleWork {
  ResampleSource source;
  ResampleOp op;
  AxisWork across;
  AxisWork down;
  /// Both axes' weights, if the host has made them.
  const std::int32_t* weights = nullptr;
  /// The rows of the crop that the window reads.
  Taps rows{};
  /// Those rows after the horizontal half.
  DevicePicture narrowed;
  /// The output columns of one tile.
  std::int32_t tile_columns = 0;
  GridRange tiles;
};

/// What one OperationWork finds out about the image that it writes, for the next one's first
/// operation.
struct Tally {
  std::array<std::array<std::uint32_t, 256>, 3> counts;
  std::uint64_t grey_sum;
};

/// As much of a program as can be done in one go over the pixels. It reads them from a resample,
/// through a GatherOp, or as they are, and then applies operations on single pixels.
struct OperationWork {
  static constexpr int kMaxFused = 6;

  /// For the kernel after_resample.
  std::uint32_t resample = 0;
  DevicePicture in;
  DevicePicture other;
  const Operation* gather = nullptr;
  const Operation* fused = nullptr;
  const std::int32_t* tables = nullptr;
  std::uint8_t fused_count = 0;
  /// A bit for each of those that is a LevelOp.
  std::uint8_t level_ops = 0;
  /// What the first of them needs, and what the next one's first does.
  Needs reads = Needs::nothing;
  Needs tallies = Needs::nothing;
  std::size_t read_tally_at = 0;
  std::size_t tally_at = 0;
  DevicePicture out;
  GridRange tiles;
};

struct PlacementWork {
  Placement place;
  void* tensor = nullptr;
  /// The start of the table's data, in which the placement's extents lie.
  const std::byte* data = nullptr;
  /// The pixels are this one's result, or else the picture.
  std::int32_t resample = -1;
  DevicePicture picture{};
  DevicePicture partner{};
  GridRange tiles{};
};

struct KernelArgs : ScratchArgs {
  JpegArgs jpegs;
  const ResampleWork* resamples = nullptr;
  const OperationWork* operations = nullptr;
  const PlacementWork* placements = nullptr;
  /// Null if nothing is erased.
  const NoiseTable* noise = nullptr;

  std::uint32_t resample_count = 0;
  std::uint32_t operation_count = 0;
  std::uint32_t placement_count = 0;
  /// Those of this launch, among the tiles of all those three.
  GridRange tiles;
  /// For each tile, the number of its work.
  std::size_t tile_owners_at = 0;

  PINFEED_HD std::uint32_t owner_of_tile(std::uint32_t block) const {
    return at<std::uint32_t>(tile_owners_at)[tiles.first + block];
  }
};

/// The kernels that run programs. Those differ, so these are launched in this order again and
/// again, each for all the programs that need it next.
enum class ProgramKernel : std::uint8_t {
  rows_of_jpegs,
  rows_of_pictures,
  after_resample,
  gather,
  heavy_gather
};
inline constexpr std::size_t kProgramKernels = 5;

/// Placements that share scratch memory, and are made by one series of launches.
struct KernelRound {
  PngArgs pngs;
  KernelArgs args;
  /// By launch, whose kernel is its number modulo kProgramKernels.
  std::vector<GridRange> launches;
  /// Two launches for each layer: the plain placements, and then the others.
  std::vector<GridRange> layers;
};

}  // namespace pinfeed::vision::detail::gpu
