// PyTorch's own allocator for allocator_bench, through its lightest entry points. It is a plugin so
// that the benchmark builds without libtorch: see build_torch_plugin.sh.

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

namespace torch_cache = c10::cuda::CUDACachingAllocator;

extern "C" {

void plugin_reset() {
  torch_cache::init(c10::cuda::device_count());
  torch_cache::emptyCache();
  torch_cache::resetPeakStats(0);
}

void* plugin_allocate(std::size_t bytes) {
  return torch_cache::raw_alloc_with_stream(bytes, nullptr);
}

void plugin_deallocate(void* memory) { torch_cache::raw_delete(memory); }

std::size_t plugin_peak_reserved_bytes() {
  return torch_cache::getDeviceStats(0).reserved_bytes[0].peak;
}

std::size_t plugin_driver_calls() {
  const auto stats = torch_cache::getDeviceStats(0);
  return stats.num_device_alloc + stats.num_device_free;
}
}
