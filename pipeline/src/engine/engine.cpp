#include "engine/engine.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

#include "engine/gpu_locality.hpp"
#include "engine/ring_pinner.hpp"

namespace pinfeed::detail {
namespace {

constexpr std::chrono::milliseconds kWaitSlice{50};
/// A slice that took longer was a pause of the whole job, as with Ctrl-Z, and no worker's fault.
constexpr double kLongestSliceSeconds = 0.25;
/// Longer than a slow disk or a cold start takes over one batch.
constexpr double kStallSeconds = 15;
constexpr std::size_t kErrorArenaBytes = std::size_t{64} << 10;
constexpr std::size_t kFirstArenaBytes = std::size_t{1} << 20;

PoolKind pool_kind(const LoaderOptions& options) {
  if (options.num_workers == 0) return PoolKind::calling_thread;
  return options.worker_mode == WorkerMode::thread ? PoolKind::threads : PoolKind::processes;
}

}  // namespace

Engine::Engine(const LoaderOptions& options, const RingShape& shape, std::shared_ptr<Job> job,
               std::vector<DeviceStage> stages)
    : options_(options),
      device_(Device::choose(options.device)),
      stream_(options.stream),
      stop_grace_(shape.stop_grace),
      workers_(options.num_workers.value_or(0)),
      active_workers_(workers_),
      recorder_(options.trace_file) {
  const bool pins_by_copy = !device_.is_cuda() && options.pin_memory == true &&
                            options.field_allocator && options.field_allocator->can_pin();
  if (options.pin_memory == true && !pins_by_copy) {
    pinner_ = std::make_shared<RingPinner>(gpu(device_.is_cuda() ? device_ : current_gpu()));
  }
  const GpuLocality locality = device_.is_cuda() ? locate_gpu(device_, workers_) : GpuLocality{};
  ring_ = make_ring(shape, locality.numa_node);
  slots_ = std::make_shared<SlotQueue>(ring_, workers_ > 0);
  worker_cpus_ = locality.cpus;
  start_workers(std::move(job));

  FeedParts parts{slots_, std::move(stages), &recorder_, pinner_ ? pinner_->pinned_for() : nullptr,
                  options.field_allocator};
  feed_ = device_.is_cuda()
              ? make_device_feed(
                    std::move(parts),
                    {device_, options.prefetch_batches, options.stream_priority,
                     options.device_memory_limit_bytes, shape.deepest, options.prefetch_bytes})
              : make_host_feed(std::move(parts));
  if (pins_by_copy) feed_ = make_pinning_feed(std::move(feed_), options.field_allocator);
}

Engine::~Engine() = default;

void Engine::start_workers(std::shared_ptr<Job> job) {
  const auto describe = [slots = slots_](std::size_t slot, std::int64_t item) {
    return slots->describe(slot, item);
  };
  pool_ = WorkerPool::start(ring_, std::move(job), {pool_kind(options_), worker_cpus_, describe});
  pool_->set_stop_grace(stop_grace_);
}

void Engine::stop_workers() {
  cancel();
  pool_.reset();
  ring_->forget_workers();
}

std::shared_ptr<Ring> Engine::make_ring(const RingShape& shape, int numa_node) {
  RingOptions ring{.slots = shape.slots,
                   .spare_slots = shape.deepest - std::min(shape.deepest, shape.slots),
                   .fixed_bytes = shape.fixed_bytes,
                   .arena_bytes = shape.uses_arena ? kFirstArenaBytes : kErrorArenaBytes,
                   .grows = shape.uses_arena,
                   .has_headroom = shape.has_headroom,
                   .workers = std::max(1, workers_),
                   .numa_node = numa_node};
  if (pool_kind(options_) == PoolKind::processes) {
    ring.backing = options_.shm == Shm::strict ? Backing::shm_only : Backing::shm_or_memfd;
  }
  if (pinner_) {
    ring.on_map = [pinner = pinner_](std::span<std::byte> memory) { return pinner->pin(memory); };
  }
  return std::make_shared<Ring>(std::move(ring));
}

void Engine::submit(std::shared_ptr<Request> request) {
  feed_->submit(request);
  requests_.push_back(std::move(request));
}

Batch Engine::take() {
  const NvtxRange range("pinfeed: wait for a batch");
  const std::int64_t start_ns = now_ns();
  Batch batch = wait_for_batch(start_ns);
  const std::int64_t end_ns = now_ns();
  recorder_.update([&](LoaderStats& stats) {
    stats.batches += batch.size() > 0 ? 1 : 0;
    stats.samples += batch.size();
    stats.skipped_samples += batch.skipped_rows().size();
    stats.wait_seconds += to_seconds(end_ns - start_ns);
    stats.elapsed_seconds += to_seconds(end_ns - last_take_ns_.value_or(start_ns));
  });
  if (last_take_ns_) {
    recorder_.add_span("step", Track::consumer, 0, *last_take_ns_, start_ns - *last_take_ns_);
  }
  recorder_.add_span("wait", Track::consumer, 0, start_ns, end_ns - start_ns);
  last_take_ns_ = end_ns;
  return batch;
}

Batch Engine::wait_for_batch(std::int64_t start_ns) {
  double waited_seconds = 0;
  for (std::int64_t checked_ns = start_ns;;) {
    const std::uint32_t seen = ring_->changes();
    if (std::optional<Batch> batch = try_take()) return std::move(*batch);
    pool_->check();
    if (pool_->help()) continue;
    if (const std::int64_t now = now_ns();
        std::chrono::nanoseconds(now - checked_ns) >= kWaitSlice) {
      waited_seconds +=
          std::min(to_seconds(now - std::exchange(checked_ns, now)), kLongestSliceSeconds);
      pool_->set_stop_grace(kShortStopGrace);
      check_patience(waited_seconds);
      pool_->set_stop_grace(stop_grace_);
    }
    if (!feed_->try_to_wait(kWaitSlice)) ring_->wait_for_change(seen, kWaitSlice);
  }
}

std::optional<Batch> Engine::try_take() {
  try {
    std::optional<Batch> batch = feed_->try_take(stream_);
    if (batch) requests_.pop_front();
    return batch;
  } catch (...) {
    requests_.pop_front();
    throw;
  }
}

void Engine::check_patience(double waited_seconds) {
  if (options_.on_wait) options_.on_wait();
  const double limit_seconds = options_.timeout.count();
  const bool timed_out = limit_seconds > 0 && waited_seconds >= limit_seconds && workers_ > 0;
  const bool stalls = limit_seconds == 0 && waited_seconds >= kStallSeconds && !stall_logged_;
  if (!timed_out && !stalls) return;

  std::string cause = pool_->describe_stall(feed_->oldest_slot());
  if (cause.empty()) {
    cause = device_.is_cuda() ? "no worker is busy, so the batch waits for the GPU.\n  Look for a "
                                "kernel that does not end, in your step or in a device stage."
                              : "no worker takes it up.\n  Check that the workers are not stopped "
                                "(SIGSTOP, a debugger), or rerun with num_workers=0.";
  }
  if (timed_out) {
    throw WorkerError(
        fmt::format("timed out after {} s without a batch: {}", limit_seconds, cause));
  }
  stall_logged_ = true;
  log(LogLevel::warning, fmt::format("no batch for {} s: {}", kStallSeconds, cause));
}

void Engine::cancel() {
  feed_->cancel();
  requests_.clear();
}

void Engine::stop_clock(bool count_last_step) {
  if (last_take_ns_ && count_last_step) {
    const std::int64_t step_ns = now_ns() - *last_take_ns_;
    recorder_.update([&](LoaderStats& stats) { stats.elapsed_seconds += to_seconds(step_ns); });
    recorder_.add_span("step", Track::consumer, 0, *last_take_ns_, step_ns);
  }
  last_take_ns_.reset();
}

void Engine::set_active_workers(int count) noexcept {
  active_workers_ = count;
  ring_->set_active_workers(count);
}

LoaderStats Engine::stats() const {
  LoaderStats stats = recorder_.stats();
  stats.wait_seconds =
      std::min(feed_->starved_seconds().value_or(stats.wait_seconds), stats.elapsed_seconds);
  stats.worker_restarts = pool_ ? pool_->restarts() : 0;
  stats.workers = workers_;
  stats.active_workers = active_workers_;
  stats.ring_bytes = ring_->reserved_bytes();
  stats.ring_is_pinned = pinner_ && pinner_->pinned_for();
  return stats;
}

}  // namespace pinfeed::detail
