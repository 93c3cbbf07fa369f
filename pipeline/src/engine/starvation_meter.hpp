#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include <pinfeed/detail/gpu.hpp>

namespace pinfeed::detail {

/// Measures how long the consumer's stream stands idle for batches, with an event when one is
/// asked for and another behind its delivery. It never waits for either.
class StarvationMeter {
 public:
  explicit StarvationMeter(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {}

  /// For a batch that is not complete yet. Later calls before delivered() do nothing.
  void asked(Stream stream) {
    if (!asked_) asked_ = mark(stream);
  }

  void delivered(Stream stream) {
    if (!asked_) return;
    waits_.emplace_back(std::move(*asked_), mark(stream));
    forget();
    add_finished();
  }

  void forget() noexcept { asked_.reset(); }

  double seconds() {
    add_finished();
    return seconds_;
  }

 private:
  Event mark(Stream stream) const {
    Event event(gpu_, true);
    gpu_->driver().record(event.get(), stream);
    return event;
  }

  void add_finished() {
    Driver& driver = gpu_->driver();
    for (; !waits_.empty(); waits_.pop_front()) {
      const auto& [start, end] = waits_.front();
      if (!driver.is_done(end.get()) || !driver.is_done(start.get())) return;
      seconds_ += std::max(0.0, driver.elapsed_seconds(start.get(), end.get()));
    }
  }

  std::shared_ptr<Gpu> gpu_;
  std::optional<Event> asked_;
  std::deque<std::pair<Event, Event>> waits_;
  double seconds_ = 0;
};

}  // namespace pinfeed::detail
