#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/device_memory.hpp"
#include "engine/feed.hpp"
#include "engine/starvation_meter.hpp"

namespace pinfeed::detail {

/// What one batch takes. The first stands for all.
struct BatchSizes {
  bool has_stages = false;
  /// With the room that its arena has to spare.
  std::size_t slot_bytes = 0;
  LaunchBlocks blocks;
  /// Its first stage waits for other threads, as for video's decoders.
  bool is_begun = false;
};

/// How many batches a device feed wants in flight, and the memory that it gets ready for them.
class DepthPolicy {
 public:
  DepthPolicy(const DeviceFeedOptions& options, const DeviceLedger& ledger)
      : options_(options), ledger_(ledger), wanted_(options.depth) {}

  std::size_t wanted() const noexcept { return wanted_; }

  /// For the launcher, once. `stream` is the one that all memory is allocated for.
  void learn_sizes(const BatchSizes& sizes, Stream stream);
  /// For the consumer, after each batch. Small batches spend most of their way waiting for the
  /// latency of kernels, which more of them in flight hide.
  void deepen_if_idle(StarvationMeter& meter, SlotQueue& slots);

 private:
  std::size_t deepest_for(const BatchSizes& sizes) const;
  /// Grows the allocators' caches to what a full pipeline takes now, rather than at whichever later
  /// step first fills it.
  void warm_cache(const LaunchBlocks& sizes, Stream stream) const;

  const DeviceFeedOptions& options_;
  const DeviceLedger& ledger_;
  std::atomic<std::size_t> wanted_;
  std::atomic<std::size_t> deepest_ = 0;
  /// For every three batches on the GPU. The workers fill those that are over.
  std::atomic<std::size_t> slots_for_three_ = 4;
  // Only the consumer uses these three.
  std::size_t batches_at_depth_ = 0;
  std::int64_t looked_ns_ = 0;
  double idle_seconds_ = 0;
};

}  // namespace pinfeed::detail
