#include <pinfeed/detail/pinned_pool.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <mutex>
#include <unordered_map>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/out_of_memory_error.hpp>

#include "counters.hpp"
#include "gpu_owner.hpp"
#include "pending_frees.hpp"

namespace pinfeed::detail {
namespace {

constexpr std::size_t kNoPinnedLimit = std::numeric_limits<std::size_t>::max() / 4;

/// 64 sizes for each power of two: close enough to waste under 2%, and few enough to meet again.
std::size_t round_pinned(std::size_t bytes) {
  const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 64, 4096);
  return (bytes + step - 1) / step * step;
}

}  // namespace

struct PinnedPool::State {
  struct Buffer {
    std::size_t bytes = 0;
    std::size_t requested_bytes = 0;
    std::size_t idle_since = 0;
  };

  explicit State(std::shared_ptr<Driver> owner) : driver(std::move(owner)) {}

  std::mutex& own_mutex() {
    require_gpu_owner(process);
    return mutex;
  }

  void make_idle(void* memory) {
    Buffer& buffer = buffers[memory];
    buffer.idle_since = ++clock;
    counters.on_reusable(pool_for(buffer.bytes), buffer.bytes);
    idle.emplace(buffer.bytes, memory);
    idle_bytes += buffer.bytes;
  }

  /// A buffer that is much too large stays idle, so that it ages out.
  void* take_idle(std::size_t bytes) {
    const auto found = idle.lower_bound(bytes);
    if (found == idle.end() || found->first > bytes + bytes / 2) return nullptr;
    idle_bytes -= found->first;
    return idle.extract(found).mapped();
  }

  void release_idle(std::size_t keep_bytes) {
    if (idle_bytes <= keep_bytes) return;
    std::map<std::size_t, decltype(idle)::iterator> by_age;
    for (auto entry = idle.begin(); entry != idle.end(); ++entry) {
      by_age.emplace(buffers[entry->second].idle_since, entry);
    }
    for (auto oldest = by_age.begin(); idle_bytes > keep_bytes; ++oldest) {
      const auto [bytes, memory] = *oldest->second;
      driver->deallocate_pinned(memory);
      counters.on_unreserve(pool_for(bytes), bytes);
      idle_bytes -= bytes;
      buffers.erase(memory);
      idle.erase(oldest->second);
    }
  }

  /// Releases as much of the cache as the limits ask for. False if that is not enough.
  bool make_room(std::size_t bytes) {
    const std::size_t needed = counters.active_bytes.current() + bytes;
    if (needed > limit_bytes) return false;
    release_idle(std::min(cache_bytes, limit_bytes - needed));
    return true;
  }

  void* take_or_make(std::size_t bytes) {
    if (void* const cached = take_idle(bytes)) return cached;
    void* const memory = make_room(bytes) ? driver->allocate_pinned(bytes) : nullptr;
    if (memory == nullptr) return nullptr;
    buffers[memory].bytes = bytes;
    counters.on_reserve(pool_for(bytes), bytes);
    return memory;
  }

  void* retry(std::size_t bytes) {
    ++counters.events.num_alloc_retries;
    while (pending.wait_for_one()) {
      if (void* const memory = take_or_make(bytes)) return memory;
    }
    release_idle(0);
    return take_or_make(bytes);
  }

  std::string over_limit_text(std::size_t bytes) const {
    return fmt::format(
        "cannot pin {} of host memory: {} is in use, and the limit is {}.\n"
        "  Raise pinned_limit_mb in PINFEED_ALLOC_CONF, or keep fewer pinned buffers.",
        format_bytes(bytes), format_bytes(counters.active_bytes.current()),
        format_bytes(limit_bytes));
  }

  [[noreturn]] void fail(std::size_t bytes, std::size_t rounded_bytes) {
    ++counters.events.num_ooms;
    const std::size_t used = counters.active_bytes.current();
    const bool capped =
        limit_bytes != kNoPinnedLimit && rounded_bytes > limit_bytes - std::min(used, limit_bytes);
    throw OutOfMemoryError(
        capped ? over_limit_text(bytes)
               : fmt::format("cannot pin {} of host memory: the driver has no more, with {} in use."
                             "\n  Keep fewer pinned buffers, or free host memory.",
                             format_bytes(bytes), format_bytes(used)),
        {.diagnosis = capped ? Diagnosis::memory_cap : Diagnosis::live_blocks,
         .requested_bytes = bytes,
         .limit_bytes = capped ? limit_bytes : 0,
         .allocated_bytes = counters.allocated_bytes.current(),
         .reserved_bytes = counters.reserved_bytes.current(),
         .stats = counters.read()});
  }

  std::shared_ptr<Driver> driver;
  OwnerProcess process;
  std::mutex mutex;
  PendingFrees pending{*driver, [this](void* memory) { make_idle(memory); }};
  Counters counters;
  std::unordered_map<void*, Buffer> buffers;
  std::multimap<std::size_t, void*> idle;
  std::size_t idle_bytes = 0;
  std::size_t clock = 0;
  std::size_t limit_bytes = kNoPinnedLimit;
  std::size_t cache_bytes = kNoPinnedLimit;
};

PinnedPool::PinnedPool(std::shared_ptr<Driver> driver)
    : state_(std::make_unique<State>(std::move(driver))) {}

PinnedPool::~PinnedPool() {
  try {
    trim();
  } catch (const std::exception&) {
    // With the context lost, no copy is running.
    for (const auto& [memory, buffer] : state_->buffers) state_->driver->deallocate_pinned(memory);
  }
}

std::shared_ptr<void> PinnedPool::pin(std::span<std::byte> memory) {
  if (memory.empty()) return shared_from_this();
  const std::size_t bytes = memory.size();
  {
    const std::lock_guard lock(state_->own_mutex());
    while (!state_->make_room(bytes)) {
      if (!state_->pending.wait_for_one()) throw CudaError(state_->over_limit_text(bytes));
    }
    state_->driver->register_host(memory);
    state_->counters.on_reserve(pool_for(bytes), bytes);
    state_->counters.on_allocate(pool_for(bytes), bytes, bytes);
  }
  return {memory.data(), [pool = shared_from_this(), bytes](void* start) {
            State& state = *pool->state_;
            if (!state.process.is_current()) return;
            state.driver->unregister_host(start);
            const std::lock_guard lock(state.mutex);
            state.counters.on_free(pool_for(bytes), bytes, bytes);
            state.counters.on_reusable(pool_for(bytes), bytes);
            state.counters.on_unreserve(pool_for(bytes), bytes);
          }};
}

PinnedBuffer PinnedPool::allocate(std::size_t bytes) {
  PinnedBuffer result;
  if (bytes == 0) return result;
  const std::lock_guard lock(state_->own_mutex());
  if (bytes > kNoPinnedLimit) state_->fail(bytes, bytes);
  const std::size_t rounded = round_pinned(bytes);
  state_->pending.poll();
  void* memory = state_->take_or_make(rounded);
  if (memory == nullptr) memory = state_->retry(rounded);
  if (memory == nullptr) state_->fail(bytes, rounded);

  State::Buffer& buffer = state_->buffers[memory];
  buffer.requested_bytes = bytes;
  state_->counters.on_allocate(pool_for(buffer.bytes), buffer.bytes, bytes);
  result.pool_ = shared_from_this();
  result.data_ = memory;
  result.size_bytes_ = bytes;
  return result;
}

void PinnedPool::record_stream(void* memory, Stream stream) {
  const std::lock_guard lock(state_->own_mutex());
  state_->pending.record_use(memory, stream);
}

// Nothing goes back to the driver here, since that may wait for the whole GPU.
void PinnedPool::release(void* memory) noexcept {
  if (!state_->process.is_current()) return;
  const std::lock_guard lock(state_->mutex);
  const State::Buffer& buffer = state_->buffers[memory];
  state_->counters.on_free(pool_for(buffer.bytes), buffer.bytes, buffer.requested_bytes);
  state_->pending.release(memory);
}

void PinnedPool::set_limits(std::size_t limit_bytes, std::size_t cache_bytes) {
  const std::lock_guard lock(state_->own_mutex());
  state_->limit_bytes = limit_bytes == 0 ? kNoPinnedLimit : limit_bytes;
  state_->cache_bytes = cache_bytes;
  if (!state_->make_room(0)) state_->release_idle(0);
}

void PinnedPool::trim(std::size_t keep_bytes) {
  const std::lock_guard lock(state_->own_mutex());
  while (state_->pending.wait_for_one()) {
  }
  state_->release_idle(keep_bytes);
}

void PinnedPool::forget_stream(Stream stream) noexcept {
  if (!state_->process.is_current()) return;
  const std::lock_guard lock(state_->mutex);
  state_->pending.forget_stream(stream);
}

MemoryStats PinnedPool::stats() {
  const std::lock_guard lock(state_->own_mutex());
  state_->pending.poll();
  return state_->counters.read();
}

void PinnedPool::reset_peak_stats() {
  const std::lock_guard lock(state_->own_mutex());
  state_->counters.reset_peaks();
}

void PinnedPool::reset_accumulated_stats() {
  const std::lock_guard lock(state_->own_mutex());
  state_->counters.reset_totals();
}

}  // namespace pinfeed::detail
