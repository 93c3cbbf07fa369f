#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <numeric>
#include <thread>
#include <utility>

#include <pinfeed/detail/thread.hpp>
#include <pinfeed/log.hpp>
#include <pinfeed/memory_tag.hpp>
#include <pinfeed/out_of_memory_error.hpp>

#include "batch/fields.hpp"
#include "engine/decode_counter.hpp"
#include "engine/device_batch_builder.hpp"
#include "engine/feed.hpp"
#include "engine/prefetch_depth.hpp"
#include "engine/starvation_meter.hpp"

namespace pinfeed::detail {
namespace {

/// Of the time. If the consumer's stream idles for more, the depth rises.
constexpr double kIdleShareToDeepen = 0.1;
/// CUDA has 8 queues to a GPU by default, so more streams would only share those.
constexpr std::size_t kMostStageStreams = 8;
/// The host may run ahead of its GPU by any number of batches that take no more than this.
constexpr std::size_t kFreeBacklogBytes = std::size_t{32} << 20;
/// A wait for the consumer's event could not be interrupted, so the launcher looks this often.
constexpr std::chrono::microseconds kBacklogCheck{500};

/// A request from its submission to its delivery.
struct PendingBatch {
  /// Held until the GPU has no more use for the slot.
  std::shared_ptr<SlotLease> lease;
  bool launched = false;
  bool complete = false;
  bool cancelled = false;
  std::optional<Batch> batch;
  DecodeCounts decoded;
  std::exception_ptr error;
};

struct SpareBlock {
  DeviceUse use;
  std::size_t size_bytes;
};

struct RunningBatch {
  std::shared_ptr<PendingBatch> pending;
  std::unique_ptr<DeviceBatchBuilder> builder;
  std::optional<Batch> held_back;
};

/// Delivers batches in device memory. A launcher thread queues each filled slot's copies and stages
/// on the side streams. A finisher thread waits for them, and frees the slot or has rows redone.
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
        meter_(ledger_->gpu()),
        depth_(options.depth),
        wanted_depth_(options.depth) {
    if (!parts_.stages.empty()) add_stage_streams();
    try {
      finisher_ = start_thread("pinfeed-finish", &DeviceFeed::finish_batches);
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
    const std::lock_guard lock(mutex_);
    pending_.push_back(std::move(pending));
    ring_.announce_change();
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
    if (std::exchange(consumer_waits_, waits) != waits || !waits) ring_.announce_change();
    lock.unlock();

    if (error) std::rethrow_exception(error);
    if (!complete) meter_.asked(consumer);
    if (batch) {
      batch->record_stream(consumer);
      meter_.delivered(consumer);
      decode_counter_.add(pending->decoded, *parts_.recorder);
      ledger_->gpu()->allocator().mark_step();
      deepen_if_idle();
    }
    return batch;
  }

  void cancel() override {
    meter_.forget();
    const std::lock_guard lock(mutex_);
    consumer_waits_ = false;
    // Newest first, so that a slot that comes free is not given to a request about to go.
    for (; !pending_.empty(); pending_.pop_back()) pending_.back()->cancelled = true;
  }

  std::size_t capacity() const noexcept override {
    return parts_.slots->slots_in_use() + wanted_depth_;
  }

  std::optional<std::size_t> oldest_slot() const override {
    const std::lock_guard lock(mutex_);
    const auto& lease = pending_.front()->lease;
    return lease ? parts_.slots->slot_of(*lease) : std::nullopt;
  }

  std::optional<double> starved_seconds() override { return meter_.seconds(); }

 private:
  /// The launcher's next batch.
  struct NextBatch {
    std::shared_ptr<PendingBatch> pending;
    std::shared_ptr<SlotLease> lease;
    /// The other batches that hold memory: those before it, and the backlog.
    std::size_t others = 0;
    /// Nothing more will be freed by waiting.
    bool is_last_chance = false;
    bool awaits_backlog = false;
  };

  Stream find_copy_stream() {
    const int priority = options_.stream_priority;
    if (parts_.field_allocator) return parts_.field_allocator->stream(ledger_->gpu(), priority);
    own_copy_stream_ = make_side_stream(ledger_->gpu(), priority);
    return own_copy_stream_.get();
  }

  void add_stage_streams() {
    try {
      while (stage_streams_.size() < std::min<std::size_t>(wanted_depth_, kMostStageStreams)) {
        stage_streams_.push_back(make_side_stream(ledger_->gpu(), options_.stream_priority));
      }
    } catch (const CudaError&) {
      // A full GPU has no room for another stream, and fewer will do.
      if (stage_streams_.empty()) throw;
    }
  }

  /// Small batches spend most of their way waiting for the latency of kernels, which more of them
  /// in flight hide.
  void deepen_if_idle() {
    if (wanted_depth_ >= deepest_ || ++batches_at_depth_ % (2 * wanted_depth_) != 0) return;
    const std::int64_t now = now_ns();
    const double seconds = to_seconds(now - std::exchange(looked_ns_, now));
    const double idle_seconds = meter_.seconds();
    const bool idles =
        idle_seconds - std::exchange(idle_seconds_, idle_seconds) > kIdleShareToDeepen * seconds;
    // The first batches at any depth wait for their memory.
    if (!idles || batches_at_depth_ == 2 * wanted_depth_) return;
    const std::lock_guard lock(mutex_);
    wanted_depth_ = std::min<std::size_t>(2 * wanted_depth_, deepest_);
    batches_at_depth_ = 0;
    parts_.slots->use_slots(wanted_depth_);
  }

  /// From the size of the first batch.
  std::size_t deepest_for(const DeviceBatchBuilder& first, const SlotMemory& slot) const {
    std::size_t bytes = slot.fixed.size() + slot.arena_used_bytes();
    for (const auto& sizes : {first.kept_sizes(), first.scratch_sizes()}) {
      bytes = std::accumulate(sizes.begin(), sizes.end(), bytes);
    }
    if (options_.depth_budget_bytes == 0) return 0;
    const std::size_t spare_bytes = ledger_->gpu()->driver().memory_info().free_bytes / 8;
    return std::min({options_.depth_budget_bytes / bytes, options_.depth + spare_bytes / bytes,
                     ring_.slot_count()});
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
        ring_.announce_change();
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
      std::optional<NextBatch> next = next_batch();
      if (!next) return;
      if (next->pending && try_launch(*next)) continue;
      const bool polls = next->awaits_backlog;
      next.reset();
      ring_.wait_for_change(seen, polls ? std::optional(kBacklogCheck) : std::nullopt);
    }
  }

  std::optional<NextBatch> next_batch() {
    const std::lock_guard lock(mutex_);
    // Under the lock, so that it includes what a consumer released before it began to wait.
    const Backlog backlog = ledger_->backlog();
    if (stopping_) return std::nullopt;
    const auto found = std::find_if(pending_.begin(), pending_.end(),
                                    [](const auto& pending) { return !pending->launched; });
    if (found == pending_.end()) return NextBatch{};

    const auto ahead = static_cast<std::size_t>(found - pending_.begin());
    depth_.want(wanted_depth_);
    const std::size_t depth = depth_.get();
    const bool backlog_fits = ahead + backlog.batches <= depth ||
                              (backlog.bytes <= kFreeBacklogBytes && !depth_.is_lowered());
    const bool is_wanted = ahead == 0 && consumer_waits_;
    const bool is_last_chance = is_wanted && backlog.batches == 0 && running_.empty();
    if (is_last_chance || (ahead < depth && backlog_fits)) {
      return NextBatch{*found, (*found)->lease, ahead + backlog.batches, is_last_chance};
    }
    NextBatch none;
    none.awaits_backlog = backlog.batches > 0 && (is_wanted || ahead < depth);
    return none;
  }

  /// False if the slot is not filled yet.
  bool try_launch(const NextBatch& next) {
    try {
      if (!parts_.slots->poll(*next.lease)) return false;
      launch(next);
      depth_.note_launch();
    } catch (const OutOfMemoryError&) {
      if (next.is_last_chance) {
        fail(*next.pending);
      } else {
        lower_depth(next.others);
      }
    } catch (...) {
      fail(*next.pending);
    }
    return true;
  }

  void launch(const NextBatch& next) {
    const NvtxRange range("pinfeed: launch");
    const std::int64_t start_ns = now_ns();
    SlotContents contents = next.lease->request().collect(next.lease->memory());
    SideStreams streams{copy_stream_, copy_stream_};
    if (!parts_.stages.empty() || contents.own_stage != nullptr) {
      add_stage_streams();
      const std::size_t number = launch_count_ % stage_streams_.size();
      streams = {copy_stream_, stage_streams_[number].get(), static_cast<int>(number),
                 handoff_.get()};
    }
    parts_.recorder->add_runs(contents.times);
    auto builder = std::make_unique<DeviceBatchBuilder>(
        next.lease, std::move(contents), parts_.stages, host_memory_, ledger_, streams);
    std::optional<Batch> batch = builder->queue();
    const bool is_first = launch_count_++ == 0;
    if (is_first) deepest_ = deepest_for(*builder, next.lease->memory());
    const auto spare = is_first ? spare_blocks(*builder) : std::vector<SpareBlock>();
    {
      const std::lock_guard lock(mutex_);
      next.pending->launched = true;
      next.pending->decoded = builder->decoded();
      if (!builder->may_reject()) next.pending->batch.swap(batch);
      running_.push_back({next.pending, std::move(builder), std::move(batch)});
    }
    launched_.notify_one();
    ring_.announce_change();
    parts_.recorder->add_span("launch", Track::launcher, 0, start_ns, now_ns() - start_ns);
    if (is_first) warm_cache(spare);
  }

  /// The blocks that a full pipeline takes besides those of `first`.
  std::vector<SpareBlock> spare_blocks(const DeviceBatchBuilder& first) const {
    std::vector<SpareBlock> blocks;
    // One more in the backlog, and two in the consumer's hands.
    for (std::size_t batch = 0; batch < options_.depth + 2; ++batch) {
      for (const std::size_t size : first.kept_sizes()) blocks.push_back({DeviceUse::field, size});
      if (batch >= options_.depth) continue;
      for (const std::size_t size : first.scratch_sizes())
        blocks.push_back({DeviceUse::scratch, size + size / 4});
    }
    return blocks;
  }

  /// Grows the allocators' caches now, rather than at whichever later step first fills the
  /// pipeline.
  void warm_cache(const std::vector<SpareBlock>& spare) const {
    std::size_t total_bytes = 0;
    for (const SpareBlock& block : spare) total_bytes += block.size_bytes;
    if (options_.memory_limit_bytes != 0) return;
    if (total_bytes > ledger_->gpu()->driver().memory_info().free_bytes / 4) return;
    try {
      std::vector<DeviceBlock> blocks;
      blocks.reserve(spare.size());
      for (const auto& [use, size_bytes] : spare) {
        blocks.push_back(
            ledger_->find_block(use, DType::uint8, prepend(size_bytes, {}), copy_stream_));
      }
    } catch (const OutOfMemoryError&) {  // NOLINT(bugprone-empty-catch): no batch needs it yet
    }
  }

  void lower_depth(std::size_t others) {
    if (!depth_.lower(others)) return;
    log(LogLevel::warning,
        fmt::format("memory on {} is short, so the loader keeps {} batches ready there instead of "
                    "{}. Training may wait for data: lower batch_size, or free some memory.",
                    options_.device.name(), depth_.get(), wanted_depth_.load()));
  }

  /// With the exception that is being handled.
  void fail(PendingBatch& pending) {
    const std::lock_guard lock(mutex_);
    pending.launched = true;
    pending.error = std::current_exception();
    pending.lease.reset();
    ring_.announce_change();
  }

  void finish_batches() {
    std::unique_lock lock(mutex_);
    for (;;) {
      launched_.wait(lock, [&] { return stopping_ || !running_.empty(); });
      if (running_.empty()) return;
      // It stays in the queue meanwhile, as a sign that its memory is still to come back.
      RunningBatch running = std::move(running_.front());
      lock.unlock();
      finish(std::move(running));
      lock.lock();
      running_.pop_front();
      ring_.announce_change();
    }
  }

  void finish(RunningBatch running) {
    PendingBatch& pending = *running.pending;
    std::shared_ptr<SlotLease> lease;
    try {
      const std::vector<Rejection> rejected = running.builder->wait(*parts_.recorder);
      running.builder.reset();
      const std::lock_guard lock(mutex_);
      if (!rejected.empty() && !pending.cancelled) {
        parts_.slots->redo(*pending.lease,
                           pending.lease->request().reject(pending.lease->memory(), rejected));
        pending.launched = false;
        return;
      }
      if (running.held_back) pending.batch.swap(running.held_back);
      pending.complete = true;
      lease = std::move(pending.lease);
      ring_.announce_change();
    } catch (...) {
      fail(pending);
    }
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
  // Only the launcher uses these two.
  std::size_t launch_count_ = 0;
  PrefetchDepth depth_;
  std::atomic<std::size_t> wanted_depth_;
  std::atomic<std::size_t> deepest_ = 0;
  // Only the consumer uses these three.
  std::size_t batches_at_depth_ = 0;
  std::int64_t looked_ns_ = 0;
  double idle_seconds_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable launched_;
  std::deque<std::shared_ptr<PendingBatch>> pending_;
  std::deque<RunningBatch> running_;
  bool consumer_waits_ = false;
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
