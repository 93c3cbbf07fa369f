// PyTorch's pluggable allocator, with the parts that it has no hooks for. Its virtual table changes
// between releases, so compiled_allocator.py builds this file against the PyTorch that is
// installed.

#include <c10/util/Exception.h>
#include <torch/csrc/cuda/CUDAPluggableAllocator.h>

#include <algorithm>
#include <map>
#include <system_error>
#include <utility>

namespace {

namespace pluggable = torch::cuda::CUDAPluggableAllocator;
namespace caching = c10::cuda::CUDACachingAllocator;
using Pool = c10::cuda::MempoolId_t;
/// Their sizes, by address.
using Blocks = std::map<void*, std::size_t>;

/// The functions of allocator/src/torch_hooks.cpp, in its order.
struct Hooks {
  void* (*allocate)(std::size_t, int, cudaStream_t);
  void (*free)(void*, std::size_t, int, cudaStream_t);
  std::size_t (*available_bytes)(int);
  Blocks (*live_blocks)(int, Pool);
  void (*reclaim)(int, void*, std::size_t);
  void (*record_stream)(void*, cudaStream_t);
  void (*empty_cache)();
  void (*set_fraction)(double, int);
  void (*begin_pool)(int, Pool, std::function<bool(cudaStream_t)>);
  void (*end_pool)(int, Pool);
  void (*release_pool)(int, Pool);
};

/// The live blocks of a graph's pool at one moment.
struct PoolState final : caching::AllocatorState {
  PoolState(Pool id, Blocks live) : pool(std::move(id)), blocks(std::move(live)) {}
  Pool pool;
  Blocks blocks;
};

/// If set, the next allocation of this thread is that block. It goes the usual way so that the base
/// class learns of it.
thread_local void* block_to_reclaim = nullptr;

auto allocation_function(const Hooks& hooks) {
  return [hooks](std::size_t bytes, int device, cudaStream_t stream) {
    if (void* const block = std::exchange(block_to_reclaim, nullptr)) {
      hooks.reclaim(device, block, bytes);
      return block;
    }
    try {
      return hooks.allocate(bytes, device, stream);
    } catch (const std::system_error& error) {
      // cuDNN retries with a smaller workspace only after this type, which Python shows as
      // torch.OutOfMemoryError.
      TORCH_CHECK_WITH(OutOfMemoryError, error.code().value() != ENOMEM, error.what());
      throw;
    }
  };
}

class Allocator final : public pluggable::CUDAPluggableAllocator {
 public:
  explicit Allocator(const Hooks& hooks)
      : CUDAPluggableAllocator(allocation_function(hooks), hooks.free), hooks_(hooks) {
    set_record_stream_fn(hooks.record_stream);
    set_reset_fn(hooks.empty_cache);
    set_memory_fraction_fn(hooks.set_fraction);
    set_begin_allocate_to_pool(hooks.begin_pool);
    set_end_allocate_to_pool_fn(hooks.end_pool);
    set_release_pool(hooks.release_pool);
  }

  void cacheInfo(c10::DeviceIndex device, std::size_t* largest_bytes) override {
    *largest_bytes = hooks_.available_bytes(device);
  }

  /// Without peer access, cudaMemcpyAsync fails on mapped pages.
  cudaError_t memcpyAsync(void* to, int to_device, const void* from, int from_device,
                          std::size_t bytes, cudaStream_t stream, bool has_peer_access) override {
    if (has_peer_access || to_device == from_device) {
      return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
    }
    return cudaMemcpyPeerAsync(to, to_device, from, from_device, bytes, stream);
  }

  // torch.compile's graphs share one pool. A replay makes blocks live without the allocator's
  // knowledge, so before it records a further graph it puts back the state that it saved.

  std::shared_ptr<caching::AllocatorState> getCheckpointState(c10::DeviceIndex device,
                                                              Pool pool) override {
    return std::make_shared<PoolState>(pool, hooks_.live_blocks(device, pool));
  }

  caching::CheckpointDelta setCheckpointPoolState(
      c10::DeviceIndex device, std::shared_ptr<caching::AllocatorState> state) override {
    const auto& saved = dynamic_cast<const PoolState&>(*state);
    caching::CheckpointDelta delta;
    for (const auto& [block, bytes] : hooks_.live_blocks(device, saved.pool)) {
      raw_delete(block);
      delta.ptrs_freed.push_back(block);
    }
    for (const auto& [block, bytes] : saved.blocks) {
      block_to_reclaim = block;
      malloc(bytes, device, nullptr);
      delta.dataptrs_allocd.emplace_back(block, block, raw_deleter(),
                                         c10::Device(c10::kCUDA, device));
    }
    return delta;
  }

  bool checkPoolLiveAllocations(c10::DeviceIndex device, Pool pool,
                                const std::unordered_set<void*>& expected) override {
    const Blocks live = hooks_.live_blocks(device, pool);
    return live.size() == expected.size() &&
           std::ranges::all_of(expected, [&](void* block) { return live.contains(block); });
  }

 private:
  Hooks hooks_;
};

}  // namespace

/// PyTorch must not have started CUDA.
extern "C" void pinfeed_install_allocator(const void* hooks) {
  pluggable::changeCurrentAllocator(std::make_shared<Allocator>(*static_cast<const Hooks*>(hooks)));
}
