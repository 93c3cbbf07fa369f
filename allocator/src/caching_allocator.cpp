#include <pinfeed/detail/caching_allocator.hpp>

#include <map>
#include <mutex>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/out_of_memory_error.hpp>

#include "counters.hpp"
#include "pending_frees.hpp"

namespace pinfeed::detail {

struct CachingAllocator::State {
  struct Block {
    std::size_t bytes;
    Stream stream;
  };
  std::shared_ptr<Driver> driver;
  PendingFrees pending{*driver, [this](void* memory) {
                         idle.emplace(std::pair(blocks[memory].stream, blocks[memory].bytes),
                                      memory);
                       }};
  std::mutex mutex{};
  Counters counters{};
  std::map<void*, Block> blocks{};
  std::multimap<std::pair<Stream, std::size_t>, void*> idle{};

  void release_idle(const Stream* only = nullptr) {
    std::erase_if(idle, [&](const auto& entry) {
      if (only != nullptr && entry.first.first != *only) return false;
      driver->deallocate(entry.second);
      counters.reserved_bytes.subtract(Pool::large, entry.first.second);
      return true;
    });
  }
};

CachingAllocator::CachingAllocator(std::shared_ptr<Driver> driver, Device)
    : state_(new State{std::move(driver)}) {}
CachingAllocator::~CachingAllocator() { state_->release_idle(); }

void* CachingAllocator::allocate(std::size_t bytes, Stream stream) {
  if (bytes == 0) return nullptr;
  const std::lock_guard lock(state_->mutex);
  state_->pending.poll();
  const auto found = state_->idle.lower_bound({stream, bytes});
  void* memory = nullptr;
  if (found != state_->idle.end() && found->first.first == stream) {
    memory = found->second;
    state_->idle.erase(found);
  } else {
    memory = state_->driver->allocate(bytes);
    if (memory == nullptr) {
      throw OutOfMemoryError("out of memory: tried to allocate " + format_bytes(bytes));
    }
    state_->blocks[memory] = {bytes, stream};
    state_->counters.reserved_bytes.add(Pool::large, bytes);
  }
  state_->counters.allocated_bytes.add(Pool::large, state_->blocks[memory].bytes);
  return memory;
}

bool CachingAllocator::deallocate(void* memory) noexcept {
  if (memory == nullptr) return true;
  const std::lock_guard lock(state_->mutex);
  state_->counters.allocated_bytes.subtract(Pool::large, state_->blocks[memory].bytes);
  state_->pending.release(memory);
  return true;
}

void CachingAllocator::record_stream(const void* memory, Stream stream) {
  const std::lock_guard lock(state_->mutex);
  state_->pending.record_use(const_cast<void*>(memory), stream);
}

void CachingAllocator::forget_stream(Stream stream) noexcept {
  const std::lock_guard lock(state_->mutex);
  state_->pending.forget_stream(stream);
  state_->release_idle(&stream);
}

void CachingAllocator::empty_cache() {
  const std::lock_guard lock(state_->mutex);
  state_->driver->synchronize_device();
  state_->pending.poll();
  state_->release_idle();
}

void CachingAllocator::mark_step() {}

MemoryStats CachingAllocator::stats() {
  const std::lock_guard lock(state_->mutex);
  return state_->counters.read();
}

void CachingAllocator::reset_peak_stats() {
  const std::lock_guard lock(state_->mutex);
  state_->counters.reset_peaks();
}

void CachingAllocator::reset_accumulated_stats() {
  const std::lock_guard lock(state_->mutex);
  state_->counters.reset_totals();
}

}  // namespace pinfeed::detail
