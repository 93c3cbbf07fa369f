#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include <pinfeed/batch.hpp>
#include <pinfeed/device_stage.hpp>

#include "engine/host_memory.hpp"
#include "engine/recorder.hpp"
#include "engine/slot_queue.hpp"

namespace pinfeed::detail {

class Gpu;

/// Takes requests from the ring to the consumer's device, in order. For the consumer's thread.
class Feed {
 public:
  virtual ~Feed() = default;

  virtual void submit(std::shared_ptr<Request> request) = 0;
  /// The oldest request's batch, if it is ready. If it has failed, drops it and throws its error.
  virtual std::optional<Batch> try_take(Stream consumer) = 0;
  /// Sleeps until try_take() has something. False, at once, if the consumer is to wait for a change
  /// of the ring instead.
  virtual bool try_to_wait(std::chrono::nanoseconds /*limit*/) { return false; }
  /// Withdraws every request.
  virtual void cancel() = 0;

  /// How many requests keep it busy.
  virtual std::size_t capacity() const noexcept = 0;
  /// Where the oldest request is being worked on.
  virtual std::optional<std::size_t> oldest_slot() const = 0;
  /// How long the consumer's stream has stood idle for data, where that differs from the host's
  /// wait: a host that runs ahead of its GPU waits without costing anything.
  virtual std::optional<double> starved_seconds() { return std::nullopt; }
};

struct FeedParts {
  std::shared_ptr<SlotQueue> slots;
  std::vector<DeviceStage> stages;
  Recorder* recorder = nullptr;
  /// The GPU that host memory is pinned for, or null.
  std::shared_ptr<Gpu> pinned_for;
  /// May be null.
  std::shared_ptr<FieldAllocator> field_allocator;
};

std::unique_ptr<Feed> make_host_feed(FeedParts parts);
/// Delivers the batches of a host feed in the pinned memory of `allocator`.
std::unique_ptr<Feed> make_pinning_feed(std::unique_ptr<Feed> source,
                                        std::shared_ptr<FieldAllocator> allocator);

struct DeviceFeedOptions {
  Device device;
  /// The most batches on the device that the consumer has not taken yet.
  std::size_t depth = 1;
  int stream_priority = 0;
  /// Zero is no limit.
  std::size_t memory_limit_bytes = 0;
  /// The depth may rise to this, while the batches in flight take no more than the budget.
  std::size_t deepest = 0;
  std::size_t depth_budget_bytes = 0;
};

std::unique_ptr<Feed> make_device_feed(FeedParts parts, const DeviceFeedOptions& options);

}  // namespace pinfeed::detail
