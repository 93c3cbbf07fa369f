#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

namespace pinfeed {

/// Where the images of a loader on a GPU were decoded: there, or else on the CPU for which reason.
struct DecodeCounts {
  std::size_t gpu = 0;
  /// Not a JPEG, or a kind of JPEG that the kernels do not cover.
  std::size_t format = 0;
  std::size_t progressive = 0;
  /// The kernels cannot run the transform's steps on it.
  std::size_t chain = 0;
  /// The kernels found damage, and sent it back.
  std::size_t rejected = 0;
  /// Decode::cpu, or a stream that has not set `offload`.
  std::size_t setting = 0;
};

namespace detail {

/// For reports: each count under its member's name.
inline constexpr std::array<std::pair<std::string_view, std::size_t DecodeCounts::*>, 6>
    kDecodeCounts{{{"gpu", &DecodeCounts::gpu},
                   {"format", &DecodeCounts::format},
                   {"progressive", &DecodeCounts::progressive},
                   {"chain", &DecodeCounts::chain},
                   {"rejected", &DecodeCounts::rejected},
                   {"setting", &DecodeCounts::setting}}};

}  // namespace detail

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

  /// Of remote data, with what was read ahead and with retries, but without the indexing.
  std::size_t network_requests = 0;
  std::size_t fetched_bytes = 0;
  /// Summed over requests that overlap, and the part of read_seconds that workers waited for them.
  double network_seconds = 0;
  double network_wait_seconds = 0;
  /// The reads that the disk cache served, in whole or in part.
  std::size_t disk_cache_hits = 0;
  std::size_t disk_cache_hit_bytes = 0;

  /// The files that the memory cache served, and how much it holds now.
  std::size_t memory_cache_hits = 0;
  std::size_t memory_cache_bytes = 0;
  /// The part of copied_bytes that the GPU read straight from that cache or from a mapped file.
  std::size_t direct_bytes = 0;

  /// In the batches that have been delivered.
  DecodeCounts decoded{};

  double wait_fraction() const noexcept {
    return elapsed_seconds > 0 ? wait_seconds / elapsed_seconds : 0;
  }
};

}  // namespace pinfeed
