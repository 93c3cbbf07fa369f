#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <unordered_map>
#include <vector>

#include <pinfeed/detail/driver.hpp>

namespace pinfeed::detail {

/// Holds freed memory back until the other streams that used it have passed the point of its
/// release. An item is whatever names the memory to its owner, who also does the locking.
class PendingFrees {
 public:
  /// `on_reusable` must not throw.
  PendingFrees(Driver& driver, std::function<void(void*)> on_reusable)
      : driver_(driver), on_reusable_(std::move(on_reusable)) {}
  PendingFrees(const PendingFrees&) = delete;
  PendingFrees& operator=(const PendingFrees&) = delete;
  ~PendingFrees();

  void record_use(void* item, Stream stream);
  /// Never waits. An item without recorded uses is reusable at once.
  void release(void* item) noexcept;

  bool empty() const noexcept { return queues_.empty(); }
  /// Hands back the items whose streams are done.
  void poll();
  /// Waits for the oldest item that can be waited for. False if there is none.
  bool wait_for_one();
  /// `stream` has no work left and is about to be destroyed.
  void forget_stream(Stream stream) noexcept;

 private:
  struct Wait {
    void* item;
    /// Null while none could be recorded: the stream is being captured, or the driver failed.
    EventHandle event;
    std::size_t order;
  };
  using Queue = std::deque<Wait>;

  EventHandle try_record(Stream stream) noexcept;
  void record_missing(Stream stream, Queue& queue) noexcept;
  void finish_front(Queue& queue) noexcept;

  Driver& driver_;
  std::function<void(void*)> on_reusable_;
  std::unordered_map<void*, std::vector<Stream>> uses_;
  std::unordered_map<void*, std::size_t> waits_left_;
  /// A stream's events finish in order, so only the front of each queue is polled. None is empty.
  std::map<Stream, Queue> queues_;
  std::vector<EventHandle> spare_events_;
  std::size_t released_ = 0;
};

/// Null or cudaStreamLegacy.
inline bool is_default_stream(Stream stream) noexcept {
  return reinterpret_cast<std::uintptr_t>(stream) <= 1;
}

/// Throws for cudaStreamPerThread, which is another stream in each thread that uses the name.
void require_shareable(Stream stream);

}  // namespace pinfeed::detail
