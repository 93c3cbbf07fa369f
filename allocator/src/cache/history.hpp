#pragma once

#include <chrono>
#include <deque>
#include <vector>

#include <pinfeed/memory_snapshot.hpp>

#include "cache/block.hpp"

namespace pinfeed::detail {

/// The latest events of an allocator, while they are being recorded.
class History {
 public:
  using Action = MemorySnapshot::Action;

  void keep(std::size_t max_events) {
    max_events_ = max_events;
    while (entries_.size() > max_events) entries_.pop_front();
  }

  bool is_on() const noexcept { return max_events_ != 0; }

  [[gnu::noinline]] void add(Action action, Address address, std::size_t bytes, Stream stream,
                             TagId tag = 0) noexcept {
    if (!is_on()) return;
    if (entries_.size() == max_events_) entries_.pop_front();
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    entries_.push_back({action, tag, address, bytes, stream,
                        std::chrono::duration_cast<std::chrono::microseconds>(now).count()});
  }

  std::vector<MemorySnapshot::Event> events() const {
    std::vector<MemorySnapshot::Event> events;
    events.reserve(entries_.size());
    for (const Entry& entry : entries_) {
      events.push_back({entry.action, entry.address, entry.bytes, entry.stream, entry.time_us,
                        tag_name(entry.tag)});
    }
    return events;
  }

 private:
  struct Entry {
    Action action;
    TagId tag;
    Address address;
    std::size_t bytes;
    Stream stream;
    std::int64_t time_us;
  };

  std::size_t max_events_ = 0;
  std::deque<Entry> entries_;
};

}  // namespace pinfeed::detail
