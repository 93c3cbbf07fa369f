#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "decode/jpeg/jpeg_plan.hpp"
#include "decode/png/png_plan.hpp"
#include "render/gpu/kernels/work.hpp"

// A plan lays out work and scratch memory. It reads no file and calls no GPU: its pointers are
// those that the kernels will use.

namespace pinfeed::vision::detail::gpu {

/// Whether the kernels give the CPU's pixels for this program.
bool covers(const Program& program);
/// Throws Error for one that is too large for the kernels.
void check_placement(const Placement& place);

/// An image that a round's kernels will make.
struct PlannedPicture : ResampleSource {
  /// The first launch that may read it.
  std::uint32_t next_launch = 0;
};

/// Where the kernels see a program's arrays.
struct DeviceProgram {
  const Operation* operations = nullptr;
  const std::int32_t* tables = nullptr;
};

class RoundPlan {
 public:
  /// See JpegPlan::add().
  PlannedPicture add_jpeg(const JpegWork& image, Rect area);
  /// See PngPlan::add().
  PlannedPicture add_png(const PngWork& image);
  /// For a program that covers() accepts. Without a second input, `other` is empty.
  PlannedPicture add_program(const Program& program, DeviceProgram on_device, PlannedPicture& input,
                             PlannedPicture& other);
  /// `work` has its placement, tensor and data.
  void add_placement(PlacementWork work, const PlannedPicture& picture, PlannedPicture& partner);
  /// So far.
  std::size_t scratch_bytes() const { return scratch_.used_bytes + jpegs_.pending_bytes(); }

 private:
  friend class LaunchPlan;
  class ProgramPlanner;

  void finish();

  ScratchLayout scratch_;
  JpegPlan jpegs_;
  PngPlan pngs_;
  std::vector<ResampleWork> resamples_;
  std::vector<OperationWork> operations_;
  std::vector<PlacementWork> placements_;
  /// The launch that each of those three is in.
  std::vector<std::uint32_t> resample_launches_;
  std::vector<std::uint32_t> operation_launches_;
  std::vector<std::uint32_t> placement_launches_;
  bool erases_ = false;
  KernelRound round_;
};

/// The rounds of one batch, or of several.
class LaunchPlan {
 public:
  /// Large photos are decoded in rounds that reuse this much. One round of it keeps the largest GPU
  /// busy, and two, with the files that end them, fit the loader's bound of 1 GiB.
  static constexpr std::size_t kScratchBudgetBytes = std::size_t{480} << 20;

  explicit LaunchPlan(std::size_t scratch_budget_bytes = kScratchBudgetBytes)
      : rounds_(1), scratch_budget_bytes_(scratch_budget_bytes) {}

  /// Starts anew in the same memory. A plan can take megabytes, and fresh pages double its time.
  void restart();
  RoundPlan& round() noexcept { return rounds_.back(); }
  /// If it returns true, no earlier picture may be used again.
  bool start_round_if_full();

  /// Once, after the last placement: the work, to be copied to where the kernels can read it,
  /// aligned to 16 bytes.
  const std::vector<std::byte>& finish();
  /// After finish().
  std::size_t scratch_bytes() const;
  /// The launches, in order.
  std::vector<KernelRound> rounds(const void* work, void* scratch,
                                  SyncPointTable sync_points = {}) const;

 private:
  void add_round();
  /// Calls visit(array, pointer in `launches`) for each array of a round, in the order of the copy.
  template <class Visit>
  static void visit_work(const RoundPlan& round, KernelRound& launches, const Visit& visit);

  std::vector<RoundPlan> rounds_;
  /// From before restart(), the first one last.
  std::vector<RoundPlan> used_rounds_;
  std::vector<std::byte> work_;
  std::size_t scratch_budget_bytes_;
};

}  // namespace pinfeed::vision::detail::gpu
