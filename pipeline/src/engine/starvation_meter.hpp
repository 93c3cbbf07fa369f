#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <utility>

#include "engine/event_pool.hpp"

namespace pinfeed::detail {

/// Measures how long the consumer's stream stands idle for batches, with an event when one is
/// asked for and another behind its delivery. It never waits for either.
class StarvationMeter {
 public:
  StarvationMeter(Driver& driver, EventPool& timed_events)
      : driver_(driver), events_(timed_events) {}

  /// For a batch that is not complete yet. Later calls before delivered() do nothing.
  void asked(Stream stream) {
    if (!asked_) asked_ = events_.record(stream);
  }

  void delivered(Stream stream) {
    if (!asked_) return;
    waits_.emplace_back(asked_, events_.record(stream));
    forget();
    add_finished();
  }

  void forget() noexcept { asked_.reset(); }

  double seconds() {
    add_finished();
    return seconds_;
  }

 private:
  void add_finished() {
    for (; !waits_.empty(); waits_.pop_front()) {
      const auto& [start, end] = waits_.front();
      if (!driver_.is_done(end->get()) || !driver_.is_done(start->get())) return;
      seconds_ += std::max(0.0, driver_.elapsed_seconds(start->get(), end->get()));
    }
  }

  Driver& driver_;
  EventPool& events_;
  std::shared_ptr<PooledEvent> asked_;
  std::deque<std::pair<std::shared_ptr<PooledEvent>, std::shared_ptr<PooledEvent>>> waits_;
  double seconds_ = 0;
};

}  // namespace pinfeed::detail
