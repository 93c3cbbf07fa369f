#pragma once

#include <cstddef>

namespace pinfeed {

/// What a loader has done since it was made.
struct LoaderStats {
  std::size_t batches = 0;
  std::size_t samples = 0;
  /// Rows that hold a substitute.
  std::size_t skipped_samples = 0;
  /// Rows whose heavy work was offered to the device stage, and those that it sent back.
  std::size_t offloaded_samples = 0;
  std::size_t rejected_samples = 0;
  std::size_t worker_restarts = 0;

  /// The consumer's time inside epochs, and the part of it spent waiting for a batch.
  double elapsed_seconds = 0;
  double wait_seconds = 0;
  /// Summed over the workers: all their busy time, and the parts that the data set named.
  double worker_seconds = 0;
  double read_seconds = 0;
  double decode_seconds = 0;
  double transform_seconds = 0;
  /// On the side streams, summed over batches that may have overlapped.
  double copy_seconds = 0;
  double device_stage_seconds = 0;
  std::size_t copied_bytes = 0;

  /// As they are now.
  int workers = 0;
  int active_workers = 0;
  std::size_t ring_bytes = 0;
  bool ring_is_pinned = false;

  double wait_fraction() const noexcept {
    return elapsed_seconds > 0 ? wait_seconds / elapsed_seconds : 0;
  }
};

}  // namespace pinfeed
