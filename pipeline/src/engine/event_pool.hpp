#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <pinfeed/detail/gpu.hpp>

namespace pinfeed::detail {

/// Timed events that are used again, since the launching thread limits the rate of small batches.
/// Thread-safe; its events keep it alive.
class EventPool : public std::enable_shared_from_this<EventPool> {
 public:
  explicit EventPool(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {}

  std::shared_ptr<const Event> take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(std::make_unique<Event>(gpu_, true));
    std::unique_ptr<Event> event = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    return {event.release(), [pool = shared_from_this()](Event* used) {
              const std::lock_guard giving_back(pool->mutex_);
              pool->idle_.emplace_back(used);
            }};
  }

 private:
  std::shared_ptr<Gpu> gpu_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Event>> idle_;
};

}  // namespace pinfeed::detail
