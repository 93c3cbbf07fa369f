#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <utility>

namespace pinfeed {

/// How many images and frames a loader's GPU decoded, and how many the CPU did for each reason.
struct DecodeCounts {
  /// Decoded on the GPU.
  std::size_t gpu = 0;
  /// Neither a JPEG nor a PNG, or a kind of those that the kernels do not cover.
  std::size_t format = 0;
  /// Progressive JPEGs.
  std::size_t progressive = 0;
  /// The GPU cannot run the transform: it has an Apply, or it shrinks the width more than 315 times
  /// (bicubic: 157, Lanczos: 105, box: 630).
  std::size_t chain = 0;
  /// The GPU found damage, and sent the file back to a worker.
  std::size_t rejected = 0;
  /// Decode::cpu, a stream that has not set `offload`, or a PNG that a worker had time for.
  std::size_t setting = 0;
  /// Frames of videos, for any reason but damage.
  std::size_t video = 0;
};

namespace detail {

/// For reports: each count under its member's name.
inline constexpr std::array<std::pair<std::string_view, std::size_t DecodeCounts::*>, 7>
    kDecodeCounts{{{"gpu", &DecodeCounts::gpu},
                   {"format", &DecodeCounts::format},
                   {"progressive", &DecodeCounts::progressive},
                   {"chain", &DecodeCounts::chain},
                   {"rejected", &DecodeCounts::rejected},
                   {"setting", &DecodeCounts::setting},
                   {"video", &DecodeCounts::video}}};

}  // namespace detail

/// What a loader has done since it was made.
struct LoaderStats {
  /// The batches that were delivered.
  std::size_t batches = 0;
  /// The rows in those batches.
  std::size_t samples = 0;
  /// Rows that hold a substitute.
  std::size_t skipped_samples = 0;
  /// Rows whose heavy work was offered to the device stage.
  std::size_t offloaded_samples = 0;
  /// The offloaded rows that the stage sent back.
  std::size_t rejected_samples = 0;
  /// Workers that died and were replaced.
  std::size_t worker_restarts = 0;

  /// The time that your loop has spent inside epochs.
  double elapsed_seconds = 0;
  /// The part of that spent waiting for a batch. On a GPU it is the time that your stream stood
  /// idle, and not the time that your thread was held up.
  double wait_seconds = 0;
  /// The workers' busy time, summed. The next three are the parts that Sample::begin() named.
  double worker_seconds = 0;
  double read_seconds = 0;
  double decode_seconds = 0;
  double transform_seconds = 0;
  /// The time spent copying to the GPU, summed over batches that may have overlapped.
  double copy_seconds = 0;
  /// The time spent in device stages, summed in the same way.
  double device_stage_seconds = 0;
  std::size_t copied_bytes = 0;

  /// The current number of workers.
  int workers = 0;
  /// The workers that are not asleep.
  int active_workers = 0;
  /// The shared memory that holds the prefetched batches.
  std::size_t ring_bytes = 0;
  bool ring_is_pinned = false;

  /// Requests for remote data, including read-ahead and retries, but not indexing.
  std::size_t network_requests = 0;
  std::size_t fetched_bytes = 0;
  /// The time of those requests, summed although they overlap.
  double network_seconds = 0;
  /// The part of read_seconds that workers waited for the network.
  double network_wait_seconds = 0;
  /// The reads that the disk cache served, in whole or in part.
  std::size_t disk_cache_hits = 0;
  std::size_t disk_cache_hit_bytes = 0;

  /// The files that the memory cache served.
  std::size_t memory_cache_hits = 0;
  /// How much the memory cache holds now.
  std::size_t memory_cache_bytes = 0;
  /// The part of copied_bytes that the GPU read straight from that cache or from a mapped file.
  std::size_t direct_bytes = 0;

  /// In the batches that have been delivered.
  DecodeCounts decoded{};

  /// wait_seconds as a share of elapsed_seconds.
  double wait_fraction() const noexcept {
    return elapsed_seconds > 0 ? wait_seconds / elapsed_seconds : 0;
  }
};

}  // namespace pinfeed
