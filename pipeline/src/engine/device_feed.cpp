#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>
#include <utility>

#include <pinfeed/detail/shared_run.hpp>
#include <pinfeed/detail/thread.hpp>
#include <pinfeed/log.hpp>
#include <pinfeed/memory_tag.hpp>
#include <pinfeed/out_of_memory_error.hpp>

#include "engine/decode_counter.hpp"
#include "engine/depth_policy.hpp"
#include "engine/device_launch.hpp"
#include "engine/feed.hpp"
#include "engine/prefetch_depth.hpp"
#include "engine/starvation_meter.hpp"

namespace pinfeed::detail {
namespace {

/// CUDA has 8 queues to a GPU by default, so more streams would only share those.
constexpr std::size_t kMostStageStreams = 8;
/// Batches share a launch up to this size, at which its fixed costs no longer count.
constexpr std::size_t kFullLaunchRows = 256;
constexpr std::size_t kFullLaunchBytes = std::size_t{32} << 20;
/// The host may run ahead of its GPU by any number of batches that take no more than this.
constexpr std::size_t kFreeBacklogBytes = std::size_t{32} << 20;
/// A wait for the consumer's event could not be interrupted, so the launcher looks this often.
constexpr std::chrono::microseconds kBacklogCheck{500};

/// A request from its submission to its delivery.
struct PendingBatch {
  /// Held until the GPU has no more use for the slot.
  std::shared_ptr<SlotLease> lease;
  /// From when the slot is filled until it is launched. Only the launcher uses these two.
  std::optional<SlotContents> contents;
  bool must_go_alone = false;
  bool launched = false;
  bool complete = false;
  bool cancelled = false;
  std::optional<Batch> batch;
  DecodeCounts decoded;
  std::exception_ptr error;
};

struct LaunchSize {
  std::size_t rows = 0;
  std::size_t slot_bytes = 0;

  LaunchSize operator+(LaunchSize other) const {
    return {rows + other.rows, slot_bytes + other.slot_bytes};
  }
  bool fits() const { return rows <= kFullLaunchRows && slot_bytes <= kFullLaunchBytes; }
};

struct RunningLaunch {
  std::vector<std::shared_ptr<PendingBatch>> batches;
  std::unique_ptr<DeviceLaunch> work;
  /// For each of those, or empty.
  std::vector<Batch> held_back;
  bool is_first = false;
};

/// Delivers batches in device memory. A launcher thread queues the filled slots' copies and stages
/// on the side streams. A finisher thread waits for them, and frees each slot or has rows redone.
/// No batch waits for company: those that were filled during one launch share the next.
class DeviceFeed final : public Feed {
 public:
  DeviceFeed(FeedParts parts, const DeviceFeedOptions& options)
      : parts_(std::move(parts)),
        ring_(parts_.slots->ring()),
        options_(options),
        ledger_(std::make_shared<DeviceLedger>(options.device, options.memory_limit_bytes,
                                               parts_.field_allocator)),
        host_memory_(parts_.pinned_for),
        copy_stream_(find_copy_stream()),
        meter_(ledger_->gpu()->driver(), ledger_->timed_events()),
        depth_(options.depth) {
    if (!parts_.stages.empty()) add_stage_streams();
    try {
      finisher_ = start_thread("pinfeed-finish", &DeviceFeed::finish_launches);
      launcher_ = start_thread("pinfeed-launch", &DeviceFeed::launch_batches);
    } catch (...) {
      stop();
      throw;
    }
  }

  ~DeviceFeed() override {
    cancel();
    stop();
  }

  void submit(std::shared_ptr<Request> request) override {
    auto pending = std::make_shared<PendingBatch>();
    pending->lease = parts_.slots->submit(std::move(request));
    std::unique_lock lock(mutex_);
    pending_.push_back(std::move(pending));
    unlock_and_tell_launcher(lock);
  }

  std::optional<Batch> try_take(Stream consumer) override {
    std::unique_lock lock(mutex_);
    if (thread_error_) std::rethrow_exception(thread_error_);
    const std::shared_ptr<PendingBatch> pending = pending_.front();
    const bool complete = pending->complete;
    std::optional<Batch> batch = std::exchange(pending->batch, std::nullopt);
    const std::exception_ptr error = pending->error;
    const bool waits = !batch && !error;
    if (!waits) pending_.pop_front();
    if (std::exchange(consumer_waits_, waits) != waits || !waits) unlock_and_tell_launcher(lock);
    if (lock) lock.unlock();

    if (error) std::rethrow_exception(error);
    if (!complete) meter_.asked(consumer);
    if (batch) {
      batch->record_stream(consumer);
      meter_.delivered(consumer);
      decode_counter_.add(pending->decoded, *parts_.recorder);
      ledger_->gpu()->allocator().mark_step();
      policy_.deepen_if_idle(meter_, *parts_.slots);
    }
    return batch;
  }

  bool try_to_wait(std::chrono::nanoseconds limit) override {
    if (!parts_.slots->has_workers()) return false;
    std::unique_lock lock(mutex_);
    deliverable_.wait_for(lock, limit, [&] {
      return thread_error_ || pending_.front()->batch || pending_.front()->error;
    });
    return true;
  }

  void cancel() override {
    meter_.forget();
    const std::lock_guard lock(mutex_);
    consumer_waits_ = false;
    launcher_awaits_consumer_ = true;
    // Newest first, so that a slot that comes free is not given to a request about to go.
    for (; !pending_.empty(); pending_.pop_back()) pending_.back()->cancelled = true;
  }

  std::size_t capacity() const noexcept override { return ring_.usable_slots() + policy_.wanted(); }

  std::optional<std::size_t> oldest_slot() const override {
    const std::lock_guard lock(mutex_);
    const auto& lease = pending_.front()->lease;
    return lease ? parts_.slots->slot_of(*lease) : std::nullopt;
  }

  std::optional<double> starved_seconds() override { return meter_.seconds(); }

 private:
  /// What the launcher can do now.
  struct Candidates {
    /// Batches in a row that are filled, and may share a launch.
    std::vector<std::shared_ptr<PendingBatch>> filled;
    /// The one after them, if it may join them once it is filled.
    std::shared_ptr<PendingBatch> unfilled;
    /// The other batches that hold memory: those before them, and the backlog.
    std::size_t others = 0;
    /// Nothing more will be freed by waiting.
    bool is_last_chance = false;
    bool awaits_backlog = false;
  };

  /// A launch whose first stage waits for other threads.
  struct BegunLaunch {
    Candidates chosen;
    RunningLaunch running;
  };

  /// A wake-up costs as much as all the rest of a delivery, so the launcher gets no idle one.
  void unlock_and_tell_launcher(std::unique_lock<std::mutex>& lock) {
    const bool awaits = std::exchange(launcher_awaits_consumer_, false);
    lock.unlock();
    if (awaits) ring_.announce_change();
  }

  /// To the consumer and the launcher.
  void announce() {
    deliverable_.notify_one();
    ring_.announce_change();
  }

  Stream find_copy_stream() {
    const int priority = options_.stream_priority;
    if (parts_.field_allocator) return parts_.field_allocator->stream(ledger_->gpu(), priority);
    own_copy_stream_ = make_side_stream(ledger_->gpu(), priority);
    return own_copy_stream_.get();
  }

  void add_stage_streams() {
    try {
      while (stage_streams_.size() < std::min(policy_.wanted(), kMostStageStreams)) {
        stage_streams_.push_back(make_side_stream(ledger_->gpu(), options_.stream_priority));
      }
    } catch (const CudaError&) {
      // A full GPU has no room for another stream, and fewer will do.
      if (stage_streams_.empty()) throw;
    }
  }

  std::thread start_thread(const char* name, void (DeviceFeed::*loop)()) {
    return detail::start_thread("feed the GPU", [this, name, loop] {
      pthread_setname_np(pthread_self(), name);
      try {
        ledger_->gpu()->driver().adopt_thread();
        (this->*loop)();
      } catch (...) {
        const std::lock_guard lock(mutex_);
        thread_error_ = std::current_exception();
        announce();
      }
    });
  }

  void stop() noexcept {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    ring_.announce_change();
    launched_.notify_all();
    if (launcher_.joinable()) launcher_.join();
    if (finisher_.joinable()) finisher_.join();
  }

  void launch_batches() {
    const MemoryTag tag("pinfeed loader");
    for (;;) {
      const std::uint32_t seen = ring_.changes();
      while (!begun_.empty() && begun_.front().running.work->is_ready()) {
        BegunLaunch begun = std::move(begun_.front());
        begun_.pop_front();
        attempt(begun.chosen, [&] { queue_stages(std::move(begun.running)); });
      }
      if (const auto sizes = std::exchange(first_sizes_, std::nullopt))
        policy_.learn_sizes(*sizes, copy_stream_);
      ledger_->update_backlog();
      std::optional<Candidates> next = find_candidates();
      while (next && next->unfilled && try_collect(*next->unfilled)) next = find_candidates();
      if (!next) return begun_.clear();
      if (!next->filled.empty()) {
        attempt(*next, [&] { launch(*next); });
        continue;
      }
      const bool polls = next->awaits_backlog;
      next.reset();
      ring_.wait_for_change(seen, polls ? std::optional(kBacklogCheck) : std::nullopt);
    }
  }

  /// Nothing if the feed stops.
  std::optional<Candidates> find_candidates() {
    const std::lock_guard lock(mutex_);
    if (stopping_) return std::nullopt;
    // Under the lock, so that it includes what a consumer released before it began to wait.
    const Backlog backlog = ledger_->backlog();
    depth_.want(policy_.wanted());
    const std::size_t depth = depth_.get();
    const bool backlog_is_free = backlog.bytes <= kFreeBacklogBytes && !depth_.is_lowered();

    std::size_t ahead = 0;
    while (ahead < pending_.size() && pending_[ahead]->launched) ++ahead;
    Candidates next;
    next.others = ahead + backlog.batches;
    next.is_last_chance = next.others == 0 && consumer_waits_ && running_.empty() && begun_.empty();
    LaunchSize size;
    for (; ahead < pending_.size(); ++ahead) {
      const std::shared_ptr<PendingBatch>& pending = pending_[ahead];
      const bool is_wanted = ahead == 0 && consumer_waits_;
      const bool fits = ahead < depth && (backlog_is_free || ahead + backlog.batches <= depth);
      if (pending->launched) break;
      if (!fits && !(is_wanted && next.is_last_chance)) {
        next.awaits_backlog = backlog.batches > 0 && (is_wanted || ahead < depth);
        break;
      }
      if (!pending->contents) {
        next.unfilled = pending;
        break;
      }
      const LaunchSize own = size_in_launch(*pending);
      if (next.filled.empty() || (size + own).fits()) next.filled.push_back(pending);
      size = size + own;
      if (!(size + own).fits()) break;
    }
    launcher_awaits_consumer_ = !next.unfilled;
    return next;
  }

  /// A batch that cannot share a launch fills one. So does the very first, to come without delay.
  LaunchSize size_in_launch(const PendingBatch& pending) const {
    const std::size_t rows = pending.contents->stage_rows();
    if (launch_count_ == 0 || pending.must_go_alone || rows == 0 ||
        !can_share_a_launch(pending.contents->stages_or(parts_.stages))) {
      return {kFullLaunchRows, kFullLaunchBytes};
    }
    const SlotMemory& slot = pending.lease->memory();
    return {rows, slot.fixed.size() + slot.arena_used_bytes()};
  }

  /// False if the slot is not filled yet.
  bool try_collect(PendingBatch& pending) {
    try {
      if (!parts_.slots->poll(*pending.lease)) return false;
      pending.contents = pending.lease->request().collect(pending.lease->memory());
      parts_.recorder->add_runs(pending.contents->times);
    } catch (...) {
      fail(pending);
    }
    return true;
  }

  /// After a failure the batches go one by one, which shows whose it is.
  template <class Step>
  void attempt(const Candidates& next, const Step& step) {
    const bool is_alone = next.filled.size() == 1;
    try {
      return step();
    } catch (const OutOfMemoryError&) {
      if (is_alone && next.is_last_chance && begun_.empty()) return fail(*next.filled.front());
      lower_depth(next.others + next.filled.size() - 1);
      // Later batches would keep their memory from these for good.
      if (next.filled.front()->launched) {
        for (; !begun_.empty(); begun_.pop_back()) take_back(begun_.back().chosen);
      }
    } catch (...) {
      if (is_alone) return fail(*next.filled.front());
    }
    take_back(next);
  }

  void take_back(const Candidates& chosen) {
    const std::lock_guard lock(mutex_);
    for (const auto& pending : chosen.filled) {
      pending->contents.reset();
      pending->must_go_alone = true;
      pending->launched = false;
    }
  }

  void launch(const Candidates& next) {
    const auto& batches = next.filled;
    const NvtxRange range("pinfeed: launch");
    const std::int64_t start_ns = now_ns();
    const auto stages = batches.front()->contents->stages_or(parts_.stages);
    SideStreams streams{copy_stream_, copy_stream_};
    if (!stages.empty()) {
      add_stage_streams();
      const std::size_t number = launch_count_ % stage_streams_.size();
      streams = {copy_stream_, stage_streams_[number].get(), static_cast<int>(number),
                 handoff_.get()};
    }
    RunningLaunch running{batches,
                          std::make_unique<DeviceLaunch>(stages, host_memory_, ledger_, scratch_,
                                                         streams, batches.size()),
                          {},
                          launch_count_ == 0};
    DeviceLaunch& work = *running.work;
    for (const auto& pending : batches)
      work.add(pending->lease->memory(), *std::exchange(pending->contents, std::nullopt));
    if (work.begin_stages([this] { ring_.announce_change(); })) {
      begun_.push_back({next, std::move(running)});
      const std::lock_guard lock(mutex_);
      for (const auto& pending : batches) pending->launched = true;
    } else {
      queue_stages(std::move(running));
    }
    ++launch_count_;
    parts_.recorder->add_span("launch", Track::launcher, 0, start_ns, now_ns() - start_ns);
  }

  void queue_stages(RunningLaunch running) {
    const auto& batches = running.batches;
    DeviceLaunch& work = *running.work;
    const bool was_begun = work.is_begun();
    std::vector<DeviceLaunch::Result> results = work.run_stages();
    if (running.is_first) {
      const SlotMemory& slot = batches.front()->lease->memory();
      first_sizes_ = {work.has_stages(), slot.fixed.size() + slot.arena_used_bytes() * 3 / 2,
                      work.block_sizes(), was_begun};
    }
    const bool holds_back = work.may_reject();
    {
      const std::lock_guard lock(mutex_);
      for (std::size_t i = 0; i < batches.size(); ++i) {
        depth_.note_launch();
        batches[i]->launched = true;
        batches[i]->decoded = results[i].decoded;
        if (holds_back) {
          running.held_back.push_back(std::move(results[i].batch));
        } else {
          batches[i]->batch = std::move(results[i].batch);
        }
      }
      running_.push_back(std::move(running));
    }
    launched_.notify_one();
    if (!holds_back) announce();
  }

  void lower_depth(std::size_t others) {
    if (!depth_.lower(others)) return;
    log(LogLevel::warning,
        fmt::format("memory on {} is short, so the loader keeps {} batches ready there instead of "
                    "{}. Training may wait for data: lower batch_size, or free some memory.",
                    options_.device.name(), depth_.get(), policy_.wanted()));
  }

  /// With the exception that is being handled.
  void fail(PendingBatch& pending) {
    const std::lock_guard lock(mutex_);
    pending.launched = true;
    pending.error = std::current_exception();
    pending.lease.reset();
    announce();
  }

  void finish_launches() {
    std::unique_lock lock(mutex_);
    for (;;) {
      launched_.wait(lock, [&] { return stopping_ || !running_.empty(); });
      if (running_.empty()) return;
      // It stays in the queue meanwhile, as a sign that its memory is still to come back.
      RunningLaunch running = std::move(running_.front());
      lock.unlock();
      std::vector<std::shared_ptr<SlotLease>> leases = finish(std::move(running));
      lock.lock();
      running_.pop_front();
      lock.unlock();
      announce();
      // Last, since each slot is handed on to its next request here.
      leases.clear();
      lock.lock();
    }
  }

  /// Returns the leases that are no longer needed.
  std::vector<std::shared_ptr<SlotLease>> finish(RunningLaunch running) {
    std::vector<std::vector<Rejection>> rejected;
    try {
      rejected = std::exchange(running.work, nullptr)->wait(*parts_.recorder);
    } catch (...) {
      for (const auto& pending : running.batches) fail(*pending);
    }
    std::vector<std::shared_ptr<SlotLease>> leases;
    for (std::size_t i = 0; i < rejected.size(); ++i) {
      PendingBatch& pending = *running.batches[i];
      try {
        const std::lock_guard lock(mutex_);
        if (!rejected[i].empty() && !pending.cancelled) {
          const SlotLease& lease = *pending.lease;
          parts_.slots->redo(lease, lease.request().reject(lease.memory(), rejected[i]));
          pending.launched = false;
          continue;
        }
        if (!running.held_back.empty()) pending.batch = std::move(running.held_back[i]);
        pending.complete = true;
        leases.push_back(std::move(pending.lease));
      } catch (...) {
        fail(pending);
      }
    }
    return leases;
  }

  FeedParts parts_;
  Ring& ring_;
  DeviceFeedOptions options_;
  std::shared_ptr<DeviceLedger> ledger_;
  HostMemory host_memory_;
  OwnedStream own_copy_stream_;
  Stream copy_stream_;
  std::vector<OwnedStream> stage_streams_;
  Event handoff_{ledger_->gpu()};
  StarvationMeter meter_;
  DecodeCounter decode_counter_;
  // Only the launcher uses these three.
  std::size_t launch_count_ = 0;
  std::optional<BatchSizes> first_sizes_;
  PrefetchDepth depth_;
  DepthPolicy policy_{options_, *ledger_};
  StageScratch scratch_{ledger_};
  /// The oldest first. Only the launcher uses it.
  std::deque<BegunLaunch> begun_;

  mutable std::mutex mutex_;
  std::condition_variable launched_;
  std::condition_variable deliverable_;
  std::deque<std::shared_ptr<PendingBatch>> pending_;
  std::deque<RunningLaunch> running_;
  bool consumer_waits_ = false;
  bool launcher_awaits_consumer_ = true;
  bool stopping_ = false;
  std::exception_ptr thread_error_;

  std::thread finisher_;
  std::thread launcher_;
};

}  // namespace

std::unique_ptr<Feed> make_device_feed(FeedParts parts, const DeviceFeedOptions& options) {
  return std::make_unique<DeviceFeed>(std::move(parts), options);
}

}  // namespace pinfeed::detail
