#include "pending_frees.hpp"

#include <algorithm>
#include <cstdint>

#include <pinfeed/error.hpp>

namespace pinfeed::detail {

void require_shareable(Stream stream) {
  constexpr std::uintptr_t kPerThreadStream = 2;
  if (reinterpret_cast<std::uintptr_t>(stream) == kPerThreadStream) {
    throw Error(
        "cudaStreamPerThread names another stream in each thread, so freed memory cannot be "
        "ordered on it.\n  Pass a stream from cudaStreamCreateWithFlags instead.");
  }
}

PendingFrees::~PendingFrees() {
  for (const auto& [stream, queue] : queues_) {
    for (const Wait& wait : queue) {
      if (wait.event != nullptr) driver_.destroy_event(wait.event);
    }
  }
  for (EventHandle event : spare_events_) driver_.destroy_event(event);
}

void PendingFrees::record_use(void* item, Stream stream) {
  require_shareable(stream);
  std::vector<Stream>& streams = uses_[item];
  if (std::find(streams.begin(), streams.end(), stream) == streams.end()) streams.push_back(stream);
}

void PendingFrees::release(void* item) noexcept {
  const auto uses = uses_.extract(item);
  if (uses.empty() || uses.mapped().empty()) {
    on_reusable_(item);
    return;
  }
  waits_left_[item] = uses.mapped().size();
  for (Stream stream : uses.mapped()) {
    queues_[stream].push_back({item, try_record(stream), released_++});
  }
}

void PendingFrees::poll() {
  for (auto next = queues_.begin(); next != queues_.end();) {
    auto& [stream, queue] = *next;
    while (!queue.empty()) {
      if (queue.front().event == nullptr) record_missing(stream, queue);
      if (queue.front().event == nullptr || !driver_.is_done(queue.front().event)) break;
      finish_front(queue);
    }
    next = queue.empty() ? queues_.erase(next) : std::next(next);
  }
}

bool PendingFrees::wait_for_one() {
  auto oldest = queues_.end();
  for (auto next = queues_.begin(); next != queues_.end(); ++next) {
    auto& [stream, queue] = *next;
    if (queue.front().event == nullptr) record_missing(stream, queue);
    if (queue.front().event == nullptr) continue;
    if (oldest == queues_.end() || queue.front().order < oldest->second.front().order)
      oldest = next;
  }
  if (oldest == queues_.end()) return false;
  driver_.synchronize(oldest->second.front().event);
  finish_front(oldest->second);
  if (oldest->second.empty()) queues_.erase(oldest);
  return true;
}

void PendingFrees::forget_stream(Stream stream) noexcept {
  for (auto& [item, streams] : uses_) std::erase(streams, stream);
  auto waiting = queues_.extract(stream);
  while (!waiting.empty() && !waiting.mapped().empty()) finish_front(waiting.mapped());
}

EventHandle PendingFrees::try_record(Stream stream) noexcept {
  try {
    // A captured event would become part of the graph, and could never be queried.
    if (driver_.capture_id(stream)) return nullptr;
    if (spare_events_.empty()) spare_events_.push_back(driver_.create_event(false));
    EventHandle event = spare_events_.back();
    driver_.record(event, stream);
    spare_events_.pop_back();
    return event;
  } catch (const std::exception&) {
    return nullptr;
  }
}

void PendingFrees::record_missing(Stream stream, Queue& queue) noexcept {
  for (Wait& wait : queue) {
    if (wait.event == nullptr) wait.event = try_record(stream);
    if (wait.event == nullptr) return;
  }
}

void PendingFrees::finish_front(Queue& queue) noexcept {
  const Wait wait = queue.front();
  queue.pop_front();
  if (wait.event != nullptr) spare_events_.push_back(wait.event);
  const auto left = waits_left_.find(wait.item);
  if (--left->second > 0) return;
  waits_left_.erase(left);
  on_reusable_(wait.item);
}

}  // namespace pinfeed::detail
