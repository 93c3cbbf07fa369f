#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>

#include "engine/device_memory.hpp"

namespace pinfeed::detail {

/// What StageBatch::scratch() has given to all of a loader's launches in flight. It stays within a
/// bound, whatever their number: a launch that would pass it queues up behind the oldest ones, and
/// takes their memory. Only a launch that needs more than the bound by itself gets more.
class StageScratch {
 public:
  static constexpr std::size_t kMostBytes = std::size_t{1} << 30;

  explicit StageScratch(std::shared_ptr<DeviceLedger> ledger) : ledger_(std::move(ledger)) {}

  /// For the newest launch, which will record `done`. The block is promised to `stream` only,
  /// behind what is queued there on return. Throws OutOfMemoryError.
  std::byte* allocate(std::size_t size_bytes, Stream stream,
                      const std::shared_ptr<PooledEvent>& done);
  /// Frees what is left of a launch's blocks, once its work has ended. For any thread.
  void release(const std::shared_ptr<PooledEvent>& done);

 private:
  struct Block {
    std::shared_ptr<DeviceStorage> storage;
    std::shared_ptr<PooledEvent> done;
  };

  std::shared_ptr<DeviceLedger> ledger_;
  std::mutex mutex_;
  /// The oldest first.
  std::deque<Block> blocks_;
  std::size_t held_bytes_ = 0;
};

}  // namespace pinfeed::detail
