#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gpu/kernels/jobs.hpp"
#include "jpeg/jpeg_header.hpp"
#include "ops/view_plan.hpp"

namespace pinfeed::vision::detail::gpu {

/// Whether the kernels give Pillow's pixels for this plan.
bool covers(const ViewPlan& plan);

/// Describes a format to the kernels, all but its `data`. Throws Error if they cannot write it.
OutputJob describe_output(const ViewFormat& format);

/// Lays out a batch's jobs and scratch memory. It reads no file and calls no GPU: pointers are
/// those that the kernels will use.
class BatchPlan {
 public:
  /// A batch of large photos is decoded in rounds that reuse this much. One round of it keeps the
  /// largest GPU busy.
  static constexpr std::size_t kScratchBudgetBytes = std::size_t{512} << 20;

  BatchPlan(std::vector<OutputJob> outputs, std::size_t rows,
            std::size_t scratch_budget_bytes = kScratchBudgetBytes);

  /// Adds a row. `file` is aligned to 16 bytes and readable up to the next multiple of 16. There
  /// is a plan for each output, which covers() accepts and whose window has the output's size.
  /// Its synchronisation points are remembered under `sample_index`.
  void add_jpeg(const std::byte* file, const JpegHeader& header, std::span<const ViewPlan> plans,
                std::uint64_t sample_index = 0);
  /// Adds a row, with the finished pixels of each output.
  void add_pixels(std::span<const std::uint8_t* const> pixels);

  bool has_jpegs() const { return !images_.empty(); }
  std::size_t scratch_bytes() const;
  /// To be copied to where the kernels can read it, aligned to 16 bytes.
  std::vector<std::byte> jobs() const;
  /// The launches, in order. `rejections` has a zero for each row, and may be null without JPEGs.
  std::vector<KernelArgs> rounds(const void* jobs, void* scratch, std::uint32_t* rejections,
                                 SyncPointTable sync_points = {}) const;

 private:
  struct Round {
    KernelArgs args;
    std::size_t first_image = 0;
    std::size_t used_bytes = 0;

    std::size_t reserve(std::size_t bytes);
    /// With the arrays that all of its jobs share.
    Round completed() const;
  };

  Round& start_row();
  static AxisJob plan_axis(Round& round, const ResizeAxis& axis);
  static ViewJob plan_view(Round& round, const ViewPlan& plan);
  static void plan_image(Round& round, ImageJob& image);

  std::vector<OutputJob> outputs_;
  std::vector<ImageJob> images_;
  std::vector<ViewJob> views_;
  std::vector<Round> rounds_;
  std::size_t scratch_budget_bytes_;
  std::uint32_t rows_ = 0;
};

}  // namespace pinfeed::vision::detail::gpu
