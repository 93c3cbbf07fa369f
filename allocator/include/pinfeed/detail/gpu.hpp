#pragma once

#include <memory>
#include <utility>

#include <pinfeed/detail/caching_allocator.hpp>
#include <pinfeed/detail/driver.hpp>
#include <pinfeed/detail/pinned_pool.hpp>
#include <pinfeed/device.hpp>

namespace pinfeed::detail {

/// What a process has once for each GPU.
class Gpu {
 public:
  /// Starts with the settings of PINFEED_ALLOC_CONF.
  Gpu(std::shared_ptr<Driver> driver, Device device);

  Device device() const noexcept { return device_; }
  Driver& driver() noexcept { return *driver_; }
  CachingAllocator& allocator() noexcept { return allocator_; }
  PinnedPool& pinned_pool() noexcept { return *pinned_pool_; }

  /// Applies `settings` to both pools.
  void configure(const AllocatorSettings& settings);
  /// Waits for `stream`, and lets both pools forget it.
  void retire_stream(Stream stream);

 private:
  Device device_;
  std::shared_ptr<Driver> driver_;
  CachingAllocator allocator_;
  std::shared_ptr<PinnedPool> pinned_pool_;
};

/// Made on first use, with a CUDA context on that GPU alone. Throws CudaError if it is not there.
std::shared_ptr<Gpu> gpu(Device device);
/// Null until gpu(device) has been called.
std::shared_ptr<Gpu> gpu_if_used(Device device);

/// Owns a handle that belongs to one GPU.
template <class Handle, void (*Destroy)(Gpu&, Handle) noexcept>
class GpuHandle {
 public:
  GpuHandle() = default;
  GpuHandle(GpuHandle&& other) noexcept
      : gpu_(std::move(other.gpu_)), handle_(std::exchange(other.handle_, nullptr)) {}
  GpuHandle& operator=(GpuHandle&& other) noexcept {
    GpuHandle taken(std::move(other));
    std::swap(gpu_, taken.gpu_);
    std::swap(handle_, taken.handle_);
    return *this;
  }
  ~GpuHandle() {
    if (handle_ != nullptr) Destroy(*gpu_, handle_);
  }

  Handle get() const noexcept { return handle_; }
  explicit operator bool() const noexcept { return handle_ != nullptr; }

 protected:
  std::shared_ptr<Gpu> gpu_;
  Handle handle_ = nullptr;
};

void destroy_owned_stream(Gpu& gpu, Stream stream) noexcept;
void destroy_owned_event(Gpu& gpu, EventHandle event) noexcept;

/// A non-blocking stream. Destroying it waits for its work and retires it.
class OwnedStream : public GpuHandle<Stream, destroy_owned_stream> {
 public:
  OwnedStream() = default;
  explicit OwnedStream(std::shared_ptr<Gpu> gpu, int priority = 0);
};

class Event : public GpuHandle<EventHandle, destroy_owned_event> {
 public:
  Event() = default;
  explicit Event(std::shared_ptr<Gpu> gpu, bool timed = false);
};

}  // namespace pinfeed::detail
