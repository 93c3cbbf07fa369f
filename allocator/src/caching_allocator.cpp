#include <pinfeed/detail/caching_allocator.hpp>

#include <fmt/core.h>

#include <mutex>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/log.hpp>

#include "cache/device_cache.hpp"
#include "diagnosis.hpp"
#include "gpu_owner.hpp"
#include "spin_lock.hpp"

namespace pinfeed::detail {
namespace {

/// Shared with the tokens, which may outlive the allocator.
struct HandlerList {
  /// Held while a handler runs, so that none runs after its token has died.
  std::recursive_mutex mutex;
  std::map<std::uint64_t, OutOfMemoryHandler> handlers;
  std::uint64_t last_key = 0;
  bool running = false;
};

std::string describe_setup(const DeviceCache& cache, Device device, std::size_t page_bytes) {
  const MemorySupply& supply = cache.supply();
  const std::string kind =
      cache.is_expandable() ? fmt::format("pages of {}", format_bytes(page_bytes))
      : page_bytes == 0     ? "cudaMalloc segments, since this GPU has no virtual memory"
                            : "cudaMalloc segments, since expandable_segments is off";
  return fmt::format("{}: the allocator may use {} of {}, holds {} and grows on demand, in {}",
                     device.name(), format_bytes(supply.limit_bytes()),
                     format_bytes(supply.total_bytes()),
                     format_bytes(supply.placed_bytes() + supply.spare_bytes()), kind);
}

}  // namespace

// Nothing is logged and no handler is called under the lock: both run the user's code.
struct CachingAllocator::State {
  State(std::shared_ptr<Driver> owner, Device gpu) : driver(std::move(owner)), device(gpu) {}

  SpinLock& own_lock() {
    require_gpu_owner(process);
    return lock;
  }

  OutOfMemoryReport investigate(std::size_t bytes) {
    std::unique_lock guard(lock);
    OutOfMemoryReport report = cache.report(bytes);
    const std::size_t footprint = cache.footprint(bytes);
    guard.unlock();
    report.device = device;
    report.processes = driver->processes();
    report.diagnosis = diagnose(report, footprint);
    return report;
  }

  void* try_allocate(std::size_t bytes, Stream stream) {
    const std::lock_guard guard(own_lock());
    return cache.allocate(bytes, stream);
  }

  void* ask_handlers(std::size_t bytes, Stream stream) {
    const std::lock_guard guard(handlers->mutex);
    // A handler whose own request fails gets the error.
    if (std::exchange(handlers->running, true)) return nullptr;
    const std::shared_ptr<void> finish(nullptr, [this](void*) { handlers->running = false; });
    // A handler may add and remove handlers, itself included.
    for (std::uint64_t key = 0;;) {
      const auto next = handlers->handlers.upper_bound(key);
      if (next == handlers->handlers.end()) return nullptr;
      key = next->first;
      const OutOfMemoryHandler handler = next->second;
      handler(investigate(bytes));
      if (void* const memory = try_allocate(bytes, stream)) return memory;
    }
  }

  [[gnu::noinline]] void* rescue(std::size_t bytes, Stream stream) {
    if (void* const memory = ask_handlers(bytes, stream)) return memory;
    std::unique_lock guard(lock);
    ++cache.counters().events.num_ooms;
    cache.history().add(History::Action::oom, 0, bytes, stream, current_tag);
    const Circumstances circumstances{cache.footprint(bytes), cache.is_expandable(),
                                      !cache.settings().roundup_power2_divisions.empty()};
    guard.unlock();
    OutOfMemoryReport report = investigate(bytes);
    const std::string text = explain(report, circumstances);
    throw OutOfMemoryError(text, std::move(report));
  }

  [[gnu::noinline]] void report_invalid_free(const void* memory) noexcept {
    std::unique_lock guard(lock);
    ++cache.counters().events.num_invalid_frees;
    const std::string what = cache.describe_stray(address_of(memory));
    guard.unlock();
    log(LogLevel::warning, fmt::format("{}: did not free {}: {}", device.name(), memory, what));
  }

  std::shared_ptr<Driver> driver;
  Device device;
  std::shared_ptr<HandlerList> handlers = std::make_shared<HandlerList>();
  OwnerProcess process;
  SpinLock lock;
  DeviceCache cache{*driver};
};

CachingAllocator::CachingAllocator(std::shared_ptr<Driver> driver, Device device,
                                   const AllocatorSettings& settings)
    : state_(std::make_unique<State>(std::move(driver), device)) {
  configure(settings);
}

CachingAllocator::~CachingAllocator() = default;

// Flattened, these two are one function each down to the free lists.
[[gnu::flatten]] void* CachingAllocator::allocate(std::size_t bytes, Stream stream) {
  if (bytes == 0) return nullptr;
  void* const memory = state_->try_allocate(bytes, stream);
  return memory != nullptr ? memory : state_->rescue(bytes, stream);
}

[[gnu::flatten]] bool CachingAllocator::deallocate(void* memory) noexcept {
  if (memory == nullptr || !state_->process.is_current()) return true;
  {
    const std::lock_guard guard(state_->lock);
    if (state_->cache.deallocate(address_of(memory))) return true;
  }
  state_->report_invalid_free(memory);
  return false;
}

void CachingAllocator::record_stream(const void* memory, Stream stream) {
  const std::lock_guard guard(state_->own_lock());
  if (memory == nullptr || state_->cache.record_stream(address_of(memory), stream)) return;
  throw Error(fmt::format("{}: cannot record a stream for {}: {}.", state_->device.name(), memory,
                          state_->cache.describe_stray(address_of(memory))));
}

void CachingAllocator::configure(const AllocatorSettings& settings) {
  std::unique_lock guard(state_->own_lock());
  state_->cache.configure(settings);
  const std::size_t page_bytes = state_->driver->page_bytes();
  const std::string setup = describe_setup(state_->cache, state_->device, page_bytes);
  const std::size_t unheld_bytes = state_->cache.supply().unheld_bytes();
  guard.unlock();
  if (settings.log_device_placement) log(LogLevel::info, setup);
  if (settings.preallocate && page_bytes == 0) {
    log(LogLevel::warning,
        fmt::format("{}: preallocate has no effect, since this GPU has no virtual memory",
                    state_->device.name()));
  }
  if (unheld_bytes > 0) {
    log(LogLevel::warning,
        fmt::format("{}: preallocate got {} less than its share, since others hold that memory. "
                    "pinfeed doctor lists them.",
                    state_->device.name(), format_bytes(unheld_bytes)));
  }
}

std::shared_ptr<void> CachingAllocator::add_handler(OutOfMemoryHandler handler) {
  if (!handler) throw Error("the out-of-memory handler is empty");
  const std::shared_ptr<HandlerList>& list = state_->handlers;
  const std::lock_guard guard(list->mutex);
  const std::uint64_t key = ++list->last_key;
  list->handlers.emplace(key, std::move(handler));
  return {list.get(), [list, key](void*) {
            const std::lock_guard removing(list->mutex);
            list->handlers.erase(key);
          }};
}

MemorySnapshot CachingAllocator::snapshot() {
  const std::lock_guard guard(state_->own_lock());
  MemorySnapshot snapshot = state_->cache.snapshot();
  snapshot.device = state_->device;
  return snapshot;
}

bool CachingAllocator::owns(const void* memory) const {
  if (!state_->process.is_current()) return false;
  const std::lock_guard guard(state_->lock);
  return state_->cache.is_live(address_of(memory));
}

void CachingAllocator::trust_stream(Stream stream) {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.trust_stream(stream);
}

void CachingAllocator::keep_plain(Stream stream) {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.keep_plain(stream);
}

void CachingAllocator::forget_stream(Stream stream) noexcept {
  if (!state_->process.is_current()) return;
  const std::lock_guard guard(state_->lock);
  state_->cache.forget_stream(stream);
}

void CachingAllocator::begin_pool(GraphPoolId pool, std::function<bool(Stream)> takes) {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.begin_pool(pool, std::move(takes));
}

void CachingAllocator::end_pool(GraphPoolId pool) noexcept {
  if (!state_->process.is_current()) return;
  const std::lock_guard guard(state_->lock);
  state_->cache.end_pool(pool);
}

void CachingAllocator::retain_pool(GraphPoolId pool) {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.retain_pool(pool);
}

void CachingAllocator::release_pool(GraphPoolId pool) noexcept {
  if (!state_->process.is_current()) return;
  const std::lock_guard guard(state_->lock);
  state_->cache.release_pool(pool);
}

void CachingAllocator::reclaim(void* memory, std::size_t bytes) {
  const std::lock_guard guard(state_->own_lock());
  if (state_->cache.reclaim(address_of(memory), align_up(bytes, kBlockStep))) return;
  throw Error(fmt::format("{}: the {} at {} are not free in a graph's pool.", state_->device.name(),
                          format_bytes(bytes), memory));
}

void CachingAllocator::empty_cache() {
  if (!state_->process.is_current()) return;
  const std::lock_guard guard(state_->lock);
  state_->cache.empty_cache();
}

void CachingAllocator::allow_peer(Device peer) {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.allow_peer(peer.index());
}

AllocatorSettings CachingAllocator::settings() const {
  const std::lock_guard guard(state_->own_lock());
  return state_->cache.settings();
}

MemoryStats CachingAllocator::stats() {
  const std::lock_guard guard(state_->own_lock());
  return state_->cache.stats();
}

void CachingAllocator::reset_peak_stats() {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.counters().reset_peaks();
}

void CachingAllocator::reset_accumulated_stats() {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.counters().reset_totals();
}

void CachingAllocator::mark_step() {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.mark_step();
}

void CachingAllocator::record_history(std::size_t max_events) {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.history().keep(max_events);
}

void CachingAllocator::check_invariants() const {
  const std::lock_guard guard(state_->own_lock());
  state_->cache.check_invariants();
}

}  // namespace pinfeed::detail
