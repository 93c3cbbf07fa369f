#include "engine/host_memory.hpp"

#include <algorithm>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/pinned_buffer.hpp>

namespace pinfeed::detail {
namespace {

constexpr std::align_val_t kHeapAlignment{256};
/// Below this, malloc keeps freed memory itself.
constexpr std::size_t kSmallestCachedBytes = std::size_t{128} << 10;
constexpr std::size_t kMostCachedBlocks = 4;

struct HeapBlock {
  struct Delete {
    void operator()(std::byte* data) const noexcept { ::operator delete(data, kHeapAlignment); }
  };
  std::unique_ptr<std::byte, Delete> data;
  std::size_t size_bytes = 0;
};

struct PinnedStorage final : Storage {
  explicit PinnedStorage(PinnedBuffer pinned) : buffer(std::move(pinned)) {}
  PinnedBuffer buffer;
};

}  // namespace

class HostMemory::Cache {
 public:
  struct Lease final : Storage {
    ~Lease() override {
      if (const auto owner = cache.lock()) owner->give_back(std::move(block));
    }
    HeapBlock block;
    std::weak_ptr<Cache> cache;
  };

  HeapBlock take(std::size_t size_bytes) {
    if (size_bytes >= kSmallestCachedBytes) {
      const std::lock_guard lock(mutex_);
      const auto fit = std::find_if(blocks_.begin(), blocks_.end(), [&](const HeapBlock& block) {
        return block.size_bytes >= size_bytes && block.size_bytes / 2 <= size_bytes;
      });
      if (fit != blocks_.end()) {
        HeapBlock block = std::move(*fit);
        blocks_.erase(fit);
        return block;
      }
    }
    HeapBlock block{nullptr, size_bytes};
    block.data.reset(static_cast<std::byte*>(::operator new(size_bytes, kHeapAlignment)));
    return block;
  }

  void give_back(HeapBlock block) noexcept {
    if (block.size_bytes < kSmallestCachedBytes) return;
    const std::lock_guard lock(mutex_);
    if (blocks_.size() == kMostCachedBlocks) blocks_.erase(blocks_.begin());
    blocks_.push_back(std::move(block));
  }

 private:
  std::mutex mutex_;
  std::vector<HeapBlock> blocks_;
};

HostMemory::HostMemory(std::shared_ptr<Gpu> gpu)
    : gpu_(std::move(gpu)), cache_(std::make_shared<Cache>()) {}

Memory HostMemory::allocate(std::size_t size_bytes) {
  if (gpu_ && size_bytes > 0) {
    auto storage = make_process_owned<PinnedStorage>(gpu_->pinned_pool().allocate(size_bytes));
    return {static_cast<std::byte*>(storage->buffer.data()), std::move(storage)};
  }
  auto lease = make_process_owned<Cache::Lease>();
  lease->block = cache_->take(size_bytes);
  lease->cache = cache_;
  return {lease->block.data.get(), std::move(lease)};
}

}  // namespace pinfeed::detail
