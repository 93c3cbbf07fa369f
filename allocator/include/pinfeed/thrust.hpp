#pragma once

// For CUDA sources only. No other pinfeed header includes this one.

#include <thrust/device_malloc_allocator.h>
#include <thrust/execution_policy.h>

#include <limits>
#include <type_traits>

#include <pinfeed/detail/gpu.hpp>

namespace pinfeed {
namespace detail {
struct ScratchStream {
  Stream stream;
};
}  // namespace detail

/// Gives Thrust's containers the caching allocator's memory. It is ordered on the default stream,
/// where containers fill and copy themselves.
///
///     thrust::device_vector<float, pf::ThrustAllocator<float>> values(1000);
///     thrust::sort(pf::thrust_policy(device, stream), first, last);
template <class T>
class ThrustAllocator : public thrust::device_malloc_allocator<T> {
 public:
  using pointer = thrust::device_ptr<T>;
  using is_always_equal = std::false_type;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  template <class U>
  struct rebind {
    using other = ThrustAllocator<U>;
  };

  explicit ThrustAllocator(Device device = Device::cuda())
      : gpu_(detail::gpu(device).get()), stream_(nullptr) {}
  /// For thrust_policy.
  ThrustAllocator(Device device, detail::ScratchStream scratch)
      : gpu_(detail::gpu(device).get()), stream_(scratch.stream) {}
  template <class U>
  ThrustAllocator(const ThrustAllocator<U>& other) : gpu_(other.gpu_), stream_(other.stream_) {}

  /// Throws OutOfMemoryError.
  pointer allocate(std::size_t count) {
    constexpr std::size_t kMost = std::numeric_limits<std::size_t>::max();
    const std::size_t bytes = count > kMost / sizeof(T) ? kMost : count * sizeof(T);
    return pointer(static_cast<T*>(gpu_->allocator().allocate(bytes, stream_)));
  }
  void deallocate(pointer memory, std::size_t /*count*/) noexcept {
    gpu_->allocator().deallocate(memory.get());
  }

  bool operator==(const ThrustAllocator& other) const {
    return gpu_ == other.gpu_ && stream_ == other.stream_;
  }
  bool operator!=(const ThrustAllocator& other) const { return !(*this == other); }

 private:
  template <class U>
  friend class ThrustAllocator;

  // Thrust copies allocators in device code, where a shared_ptr cannot go. A real Gpu never dies.
  detail::Gpu* gpu_;
  Stream stream_;
};

/// Runs an algorithm on `stream`, with cached temporary storage.
inline auto thrust_policy(Device device = Device::cuda(), Stream stream = nullptr) {
  return thrust::cuda::par(ThrustAllocator<char>(device, detail::ScratchStream{stream})).on(stream);
}

}  // namespace pinfeed
