#include <pinfeed/detail/torch_hooks.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <system_error>
#include <vector>

#include <pinfeed/allocator.hpp>
#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/log.hpp>

namespace pinfeed::detail {
namespace {

/// PyTorch numbers devices with a signed byte.
constexpr std::size_t kMostDevices = 128;

/// Of a standard type, so that pluggable_allocator.cpp can catch it without our headers.
class TorchOutOfMemory final : public std::system_error {
 public:
  // Libraries that retry with a smaller batch look for these words.
  explicit TorchOutOfMemory(const OutOfMemoryError& error)
      : std::system_error(std::make_error_code(std::errc::not_enough_memory)),
        text_(std::string("CUDA out of memory. ") + error.what()) {}
  const char* what() const noexcept override { return text_.what(); }

 private:
  Error text_;
};

/// Never destroyed, since tensors are freed until the process's last moment.
class TorchDevices {
 public:
  static TorchDevices& instance() {
    static auto* const devices = new TorchDevices;
    return *devices;
  }

  CachingAllocator& allocator(int device) {
    std::atomic<Gpu*>& known = by_index_.at(static_cast<std::size_t>(device));
    if (known.load(std::memory_order_acquire) == nullptr) {
      const std::lock_guard lock(mutex_);
      if (known == nullptr) known = add(Device::cuda(device));
    }
    return known.load(std::memory_order_relaxed)->allocator();
  }

  std::vector<std::shared_ptr<Gpu>> used() {
    const std::lock_guard lock(mutex_);
    return used_;
  }

 private:
  Gpu* add(Device device) {
    std::shared_ptr<Gpu> gpu = detail::gpu(device);
    // PyTorch's own peer access does not reach mapped pages, and it has no hook for that.
    for (const auto& other : used_) {
      try {
        enable_peer_access(device, other->device());
        enable_peer_access(other->device(), device);
      } catch (const Error& error) {
        log(LogLevel::info, error.what());
      }
    }
    return used_.emplace_back(std::move(gpu)).get();
  }

  std::array<std::atomic<Gpu*>, kMostDevices> by_index_{};
  std::mutex mutex_;
  std::vector<std::shared_ptr<Gpu>> used_;
};

void* torch_allocate(std::size_t size_bytes, int device, Stream stream) {
  try {
    return TorchDevices::instance().allocator(device).allocate(size_bytes, stream);
  } catch (const OutOfMemoryError& error) {
    throw TorchOutOfMemory(error);
  }
}

void torch_free(void* memory, std::size_t /*size_bytes*/, int device, Stream /*stream*/) {
  TorchDevices::instance().allocator(device).deallocate(memory);
}

/// The most that one request could get, which bounds the workspaces that cuDNN's benchmark tries.
std::size_t torch_available_bytes(int device) {
  CachingAllocator& allocator = TorchDevices::instance().allocator(device);
  const MemoryInfo card = detail::gpu(Device::cuda(device))->driver().memory_info();
  const MemoryStats stats = allocator.stats();
  const auto limit = static_cast<std::size_t>(static_cast<double>(card.total_bytes) *
                                              allocator.settings().per_process_memory_fraction);
  const std::size_t room = std::min(limit, card.free_bytes + stats.reserved_bytes.all.current);
  const std::size_t taken = stats.active_bytes.all.current + stats.inactive_split_bytes.all.current;
  return room - std::min(room, taken);
}

void torch_record_stream(void* memory, Stream stream) {
  // As in PyTorch, memory from elsewhere is passed over.
  for (const auto& gpu : TorchDevices::instance().used()) {
    if (gpu->allocator().owns(memory)) gpu->allocator().record_stream(memory, stream);
  }
}

void torch_empty_cache() {
  for (const auto& gpu : TorchDevices::instance().used()) gpu->allocator().empty_cache();
}

void torch_set_fraction(double fraction, int device) {
  set_per_process_memory_fraction(fraction, Device::cuda(device));
}

void torch_begin_pool(int device, GraphPoolId pool, std::function<bool(Stream)> takes) {
  TorchDevices::instance().allocator(device).begin_pool(pool, std::move(takes));
}

void torch_end_pool(int device, GraphPoolId pool) {
  TorchDevices::instance().allocator(device).end_pool(pool);
}

void torch_release_pool(int device, GraphPoolId pool) {
  TorchDevices::instance().allocator(device).release_pool(pool);
}

std::map<void*, std::size_t> torch_live_blocks(int device, GraphPoolId pool) {
  std::map<void*, std::size_t> live;
  const MemorySnapshot snapshot = TorchDevices::instance().allocator(device).snapshot();
  for (const MemorySnapshot::Segment& segment : snapshot.segments) {
    if (segment.graph_pool != pool) continue;
    for (const MemorySnapshot::Block& block : segment.blocks) {
      if (block.state != MemorySnapshot::State::allocated) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      live[reinterpret_cast<void*>(block.address)] = block.bytes;
    }
  }
  return live;
}

void torch_reclaim(int device, void* memory, std::size_t size_bytes) {
  TorchDevices::instance().allocator(device).reclaim(memory, size_bytes);
}

}  // namespace

std::vector<std::pair<std::string, std::uintptr_t>> torch_allocator_hooks() {
  const auto address = [](auto* function) { return reinterpret_cast<std::uintptr_t>(function); };
  return {{"allocate", address(torch_allocate)},
          {"free", address(torch_free)},
          {"available_bytes", address(torch_available_bytes)},
          {"live_blocks", address(torch_live_blocks)},
          {"reclaim", address(torch_reclaim)},
          {"set_record_stream_fn", address(torch_record_stream)},
          {"set_reset_fn", address(torch_empty_cache)},
          {"set_memory_fraction_fn", address(torch_set_fraction)},
          {"set_begin_allocate_to_pool", address(torch_begin_pool)},
          {"set_end_allocate_to_pool_fn", address(torch_end_pool)},
          {"set_release_pool", address(torch_release_pool)}};
}

}  // namespace pinfeed::detail
