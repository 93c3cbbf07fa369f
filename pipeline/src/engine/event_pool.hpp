#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <pinfeed/detail/gpu.hpp>

namespace pinfeed::detail {

struct PooledEvent : Event {
  using Event::Event;

  /// Set once the host has waited for it. No stream need do so then.
  std::atomic<bool> has_passed = false;
};

/// Events that are used again, since calls of CUDA limit the rate of small batches. Thread-safe;
/// its events keep it alive.
class EventPool : public std::enable_shared_from_this<EventPool> {
 public:
  EventPool(std::shared_ptr<Gpu> gpu, bool timed) : gpu_(std::move(gpu)), timed_(timed) {}

  std::shared_ptr<PooledEvent> take() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(std::make_unique<PooledEvent>(gpu_, timed_));
    std::unique_ptr<PooledEvent> event = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    event->has_passed = false;
    return {event.release(), [pool = shared_from_this()](PooledEvent* used) {
              const std::lock_guard giving_back(pool->mutex_);
              pool->idle_.emplace_back(used);
            }};
  }

  std::shared_ptr<PooledEvent> record(Stream stream) {
    std::shared_ptr<PooledEvent> event = take();
    gpu_->driver().record(event->get(), stream);
    return event;
  }

 private:
  std::shared_ptr<Gpu> gpu_;
  bool timed_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<PooledEvent>> idle_;
};

}  // namespace pinfeed::detail
