#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <pinfeed/detail/driver.hpp>

namespace pinfeed::detail {

/// The streams and events of a simulated GPU. Thread-safe. A stream gets its thread with its first
/// piece of work.
class SimulatedStreams {
 public:
  using Work = std::function<void()>;

  SimulatedStreams();
  ~SimulatedStreams();

  Stream create_stream();
  /// As in CUDA, queued work still runs.
  void destroy_stream(Stream stream) noexcept;
  void launch(Stream stream, Work work);
  void synchronize(Stream stream);
  void synchronize_all();
  /// Like synchronize_all, but legal during a capture.
  void drain() noexcept;

  EventHandle create_event();
  void destroy_event(EventHandle event) noexcept;
  void record(EventHandle event, Stream stream);
  bool is_done(EventHandle event);
  void synchronize(EventHandle event);
  double elapsed_seconds(EventHandle start, EventHandle end);
  void wait(Stream stream, EventHandle event);

  void begin_capture(Stream stream);
  Work end_capture(Stream stream);
  std::optional<std::uint64_t> capture_id(Stream stream);

  std::size_t stream_count() const;
  std::size_t event_count() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Capture {
    std::uint64_t id = 0;
    std::vector<Work> graph{};
    bool broken = false;
  };
  struct Queue {
    /// The front stays in here while it runs.
    std::deque<Work> work;
    std::condition_variable wake;
    std::thread thread;
    std::optional<Capture> capture;
    bool closed = false;
  };
  /// One record of an event.
  struct Mark {
    std::optional<std::chrono::steady_clock::time_point> reached;
    bool captured = false;
  };

  Queue& queue_of(Stream stream);
  std::shared_ptr<Mark>& mark_of(EventHandle event);
  std::shared_ptr<Mark> queryable_mark(EventHandle event);
  std::shared_ptr<Mark> append_mark(Queue& queue);
  void append(Queue& queue, Work work);
  void run(Queue& queue);
  void wait_for_all(Lock& lock);
  static void refuse_if_capturing(Queue& queue);

  mutable std::mutex mutex_;
  std::condition_variable progress_;
  std::map<Stream, std::unique_ptr<Queue>> queues_;
  std::map<EventHandle, std::shared_ptr<Mark>> events_;
};

}  // namespace pinfeed::detail
