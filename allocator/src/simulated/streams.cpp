#include "simulated/streams.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <utility>

#include <pinfeed/error.hpp>

namespace pinfeed::detail {
namespace {

/// Never the same twice, so that the use of a destroyed or another GPU's handle is noticed.
std::uintptr_t next_simulated_handle() {
  static std::atomic<std::uintptr_t> last = 0x1000;
  return last += 16;
}

}  // namespace

SimulatedStreams::SimulatedStreams() { queues_[nullptr] = std::make_unique<Queue>(); }

SimulatedStreams::~SimulatedStreams() {
  {
    const Lock lock(mutex_);
    for (const auto& [stream, queue] : queues_) {
      queue->closed = true;
      queue->wake.notify_one();
    }
  }
  for (const auto& [stream, queue] : queues_) {
    if (queue->thread.joinable()) queue->thread.join();
  }
}

Stream SimulatedStreams::create_stream() {
  const Lock lock(mutex_);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* const stream = reinterpret_cast<Stream>(next_simulated_handle());
  queues_[stream] = std::make_unique<Queue>();
  return stream;
}

void SimulatedStreams::destroy_stream(Stream stream) noexcept {
  Lock lock(mutex_);
  const auto found = queues_.find(stream);
  if (found == queues_.end()) std::abort();
  found->second->closed = true;
  found->second->wake.notify_one();
  if (!found->second->work.empty()) return;
  const std::unique_ptr<Queue> queue = std::move(found->second);
  queues_.erase(found);
  lock.unlock();
  if (queue->thread.joinable()) queue->thread.join();
}

void SimulatedStreams::launch(Stream stream, Work work) {
  const Lock lock(mutex_);
  Queue& queue = queue_of(stream);
  if (queue.capture) {
    queue.capture->graph.push_back(std::move(work));
  } else {
    append(queue, std::move(work));
  }
}

void SimulatedStreams::synchronize(Stream stream) {
  Lock lock(mutex_);
  refuse_if_capturing(queue_of(stream));
  const auto mark = append_mark(queue_of(stream));
  progress_.wait(lock, [&] { return mark->reached.has_value(); });
}

void SimulatedStreams::synchronize_all() {
  Lock lock(mutex_);
  for (const auto& [stream, queue] : queues_) refuse_if_capturing(*queue);
  wait_for_all(lock);
}

void SimulatedStreams::drain() noexcept {
  Lock lock(mutex_);
  wait_for_all(lock);
}

EventHandle SimulatedStreams::create_event() {
  const Lock lock(mutex_);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* const event = reinterpret_cast<EventHandle>(next_simulated_handle());
  events_[event] = std::make_shared<Mark>(Mark{std::chrono::steady_clock::now()});
  return event;
}

void SimulatedStreams::destroy_event(EventHandle event) noexcept {
  const Lock lock(mutex_);
  if (events_.erase(event) == 0) std::abort();
}

void SimulatedStreams::record(EventHandle event, Stream stream) {
  const Lock lock(mutex_);
  Queue& queue = queue_of(stream);
  mark_of(event) = queue.capture ? std::make_shared<Mark>(Mark{{}, true}) : append_mark(queue);
}

bool SimulatedStreams::is_done(EventHandle event) {
  const Lock lock(mutex_);
  return queryable_mark(event)->reached.has_value();
}

void SimulatedStreams::synchronize(EventHandle event) {
  Lock lock(mutex_);
  const auto mark = queryable_mark(event);
  progress_.wait(lock, [&] { return mark->reached.has_value(); });
}

double SimulatedStreams::elapsed_seconds(EventHandle start, EventHandle end) {
  const Lock lock(mutex_);
  const auto from = queryable_mark(start)->reached;
  const auto to = queryable_mark(end)->reached;
  if (!from || !to) throw CudaError("timing two events failed: one of them is not done");
  return std::chrono::duration<double>(*to - *from).count();
}

void SimulatedStreams::wait(Stream stream, EventHandle event) {
  const Lock lock(mutex_);
  Queue& queue = queue_of(stream);
  const auto mark = queryable_mark(event);
  refuse_if_capturing(queue);
  if (mark->reached) return;
  append(queue, [this, mark] {
    Lock inner(mutex_);
    progress_.wait(inner, [&] { return mark->reached.has_value(); });
  });
}

void SimulatedStreams::begin_capture(Stream stream) {
  const Lock lock(mutex_);
  refuse_if_capturing(queue_of(stream));
  queue_of(stream).capture = Capture{next_simulated_handle()};
}

SimulatedStreams::Work SimulatedStreams::end_capture(Stream stream) {
  const Lock lock(mutex_);
  std::optional<Capture> capture = std::exchange(queue_of(stream).capture, std::nullopt);
  if (!capture || capture->broken) throw CudaError("the capture was broken by an earlier call");
  return [graph = std::move(capture->graph)] {
    for (const Work& work : graph) work();
  };
}

std::optional<std::uint64_t> SimulatedStreams::capture_id(Stream stream) {
  const Lock lock(mutex_);
  const std::optional<Capture>& capture = queue_of(stream).capture;
  return capture ? std::optional(capture->id) : std::nullopt;
}

std::size_t SimulatedStreams::stream_count() const {
  const Lock lock(mutex_);
  return static_cast<std::size_t>(std::count_if(
      queues_.begin(), queues_.end(),
      [](const auto& entry) { return entry.first != nullptr && !entry.second->closed; }));
}

std::size_t SimulatedStreams::event_count() const {
  const Lock lock(mutex_);
  return events_.size();
}

SimulatedStreams::Queue& SimulatedStreams::queue_of(Stream stream) {
  const auto found = queues_.find(stream);
  if (found == queues_.end() || found->second->closed) {
    throw CudaError("the stream was destroyed, or belongs to another GPU");
  }
  return *found->second;
}

std::shared_ptr<SimulatedStreams::Mark>& SimulatedStreams::mark_of(EventHandle event) {
  const auto found = events_.find(event);
  if (found == events_.end()) throw CudaError("the event was destroyed, or belongs to another GPU");
  return found->second;
}

std::shared_ptr<SimulatedStreams::Mark> SimulatedStreams::queryable_mark(EventHandle event) {
  if (mark_of(event)->captured) throw CudaError("the event was recorded in a graph capture");
  return mark_of(event);
}

std::shared_ptr<SimulatedStreams::Mark> SimulatedStreams::append_mark(Queue& queue) {
  auto mark = std::make_shared<Mark>();
  if (queue.work.empty()) {
    mark->reached = std::chrono::steady_clock::now();
    return mark;
  }
  append(queue, [this, mark] {
    const Lock lock(mutex_);
    mark->reached = std::chrono::steady_clock::now();
    progress_.notify_all();
  });
  return mark;
}

void SimulatedStreams::append(Queue& queue, Work work) {
  if (!queue.thread.joinable()) queue.thread = std::thread([this, &queue] { run(queue); });
  queue.work.push_back(std::move(work));
  queue.wake.notify_one();
}

void SimulatedStreams::run(Queue& queue) {
  Lock lock(mutex_);
  while (true) {
    queue.wake.wait(lock, [&] { return queue.closed || !queue.work.empty(); });
    if (queue.work.empty()) return;
    Work work = std::move(queue.work.front());
    lock.unlock();
    work();
    // What it captured may call the driver as it is destroyed.
    work = nullptr;
    lock.lock();
    queue.work.pop_front();
  }
}

void SimulatedStreams::wait_for_all(Lock& lock) {
  std::vector<std::shared_ptr<Mark>> marks;
  marks.reserve(queues_.size());
  for (const auto& [stream, queue] : queues_) marks.push_back(append_mark(*queue));
  for (const auto& mark : marks) progress_.wait(lock, [&] { return mark->reached.has_value(); });
}

void SimulatedStreams::refuse_if_capturing(Queue& queue) {
  if (!queue.capture) return;
  queue.capture->broken = true;
  throw CudaError("the call is not allowed while a stream is being captured");
}

}  // namespace pinfeed::detail
