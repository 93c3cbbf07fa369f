#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include <pinfeed/batch.hpp>
#include <pinfeed/detail/worker_pool.hpp>
#include <pinfeed/device_stage.hpp>
#include <pinfeed/options.hpp>
#include <pinfeed/stats.hpp>

#include "engine/feed.hpp"

namespace pinfeed::detail {

class RingPinner;

/// The room that a source of requests needs.
struct RingShape {
  std::size_t slots = 1;
  std::size_t fixed_bytes = 0;
  /// Whether requests put their data in the arena, and not only the text of errors.
  bool uses_arena = false;
  /// False where requests take a few large blocks, which mostly have the same size each time.
  bool has_headroom = true;
  /// What workers get for the sample in hand when they are stopped, unless the consumer has just
  /// given up waiting for them.
  std::chrono::milliseconds stop_grace = kShortStopGrace;
  /// While a GPU waits for device stages, it gets up to so many batches at once, within
  /// prefetch_bytes. The ring adds the slots.
  std::size_t deepest = 0;
};

/// Makes batches on request: the ring, the workers that fill it and the feed that empties it. It
/// knows nothing of samples or epochs. For one thread at a time; make it with make_process_owned.
class Engine {
 public:
  /// `options` have been through settle_options().
  Engine(const LoaderOptions& options, const RingShape& shape, std::shared_ptr<Job> job,
         std::vector<DeviceStage> stages);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// Whether another request would be worked on ahead of time.
  bool wants_request() const noexcept {
    return requests_.size() < (workers_ == 0 ? 0 : feed_->capacity());
  }
  void submit(std::shared_ptr<Request> request);
  /// The requests that have been neither taken nor withdrawn, oldest first.
  const std::deque<std::shared_ptr<Request>>& requests() const noexcept { return requests_; }

  /// Waits for the oldest request's batch. The batch's own error removes that request; a time-out,
  /// an exception from on_wait and the end of the workers leave it in place.
  Batch take();
  void cancel();

  /// Withdraws every request and ends the workers. The ring stays, for those of start_workers().
  void stop_workers();
  void start_workers(std::shared_ptr<Job> job);

  /// The consumer's time counts from the first take() to the next stop_clock().
  void stop_clock(bool count_last_step);
  void set_stream(Stream stream) noexcept { stream_ = stream; }
  void set_active_workers(int count) noexcept;

  Recorder& recorder() noexcept { return recorder_; }
  LoaderStats stats() const;
  std::vector<int> worker_pids() const { return pool_ ? pool_->pids() : std::vector<int>(); }

 private:
  std::shared_ptr<Ring> make_ring(const RingShape& shape, int numa_node);
  Batch wait_for_batch(std::int64_t start_ns);
  std::optional<Batch> try_take();
  void check_patience(double waited_seconds);

  LoaderOptions options_;
  Device device_;
  Stream stream_;
  std::chrono::milliseconds stop_grace_;
  int workers_;
  int active_workers_;
  Recorder recorder_;
  /// Null unless the ring is to be pinned.
  std::shared_ptr<RingPinner> pinner_;
  std::shared_ptr<Ring> ring_;
  std::shared_ptr<SlotQueue> slots_;
  std::vector<int> worker_cpus_;
  std::unique_ptr<WorkerPool> pool_;
  std::unique_ptr<Feed> feed_;
  std::deque<std::shared_ptr<Request>> requests_;
  std::optional<std::int64_t> last_take_ns_;
  bool stall_logged_ = false;
};

}  // namespace pinfeed::detail
