#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "gpu/kernels/jobs.hpp"
#include "jpeg/jpeg_header.hpp"
#include "ops/program.hpp"

namespace pinfeed::vision::detail::gpu {

/// Whether the kernels give Pillow's pixels for this program.
bool covers(const Program& program);

/// Describes a format to the kernels, all but its `data`. Throws Error if they cannot write it.
OutputJob describe_output(const ViewFormat& format);

/// Where the kernels see the memory that a row's programs point into. Empty if that is the same.
struct PlanCopy {
  const std::byte* host = nullptr;
  const std::byte* device = nullptr;

  template <class T>
  const T* of(const T* on_host) const {
    if (host == nullptr) return on_host;
    return reinterpret_cast<const T*>(device +
                                      (reinterpret_cast<const std::byte*>(on_host) - host));
  }
};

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
  /// is a program for each output, which covers() accepts and whose result has the output's size.
  /// Its synchronisation points are remembered under `sample_index`.
  void add_jpeg(const std::byte* file, const JpegHeader& header, std::span<const Program> programs,
                PlanCopy copy = {}, std::uint64_t sample_index = 0);
  /// Adds a row, with the finished pixels of one output after the other.
  void add_pixels(const std::byte* pixels, std::span<const Program> programs, PlanCopy copy = {});

  bool has_jpegs() const { return !images_.empty(); }
  /// After finish().
  std::size_t scratch_bytes() const;
  /// Once, after the last row: the jobs, to be copied to where the kernels can read them, aligned
  /// to 16 bytes.
  std::vector<std::byte> finish();
  /// The launches, in order. `rejections` has a zero for each row, and may be null without JPEGs.
  std::vector<KernelRound> rounds(const void* jobs, void* scratch, std::uint32_t* rejections,
                                  SyncPointTable sync_points = {}) const;

 private:
  struct Round : KernelRound {
    std::size_t first_image = 0;
    std::size_t first_pass = 0;
    std::size_t first_operation = 0;
    std::size_t used_bytes = 0;

    std::size_t reserve(std::size_t bytes);
  };
  class ViewBuilder;

  Round& start_row();
  void add_view(ViewJob view, const Program& program, PlanCopy copy);
  static void plan_image(Round& round, ImageJob& image);
  void finish(Round& round);

  std::vector<OutputJob> outputs_;
  std::vector<ImageJob> images_;
  std::vector<PassJob> passes_;
  std::vector<OperationJob> operations_;
  /// The launch that each of those two is in.
  std::vector<std::uint32_t> pass_launches_;
  std::vector<std::uint32_t> operation_launches_;
  std::vector<ViewJob> views_;
  std::vector<Round> rounds_;
  std::size_t scratch_budget_bytes_;
  std::uint32_t rows_ = 0;
};

}  // namespace pinfeed::vision::detail::gpu
