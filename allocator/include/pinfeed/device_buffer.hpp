#pragma once

#include <cstddef>
#include <memory>

#include <pinfeed/device.hpp>

namespace pinfeed {
namespace detail {
class Gpu;
}

/// Owns a block of device memory from the caching allocator. It may be destroyed on any thread, and
/// while work on it is still queued: the memory is reused only behind that work.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  /// Uninitialised, aligned to 512 bytes, and ready for work on `stream`. Zero bytes give a null
  /// pointer. Throws OutOfMemoryError.
  DeviceBuffer(std::size_t size_bytes, Device device, Stream stream = nullptr);
  DeviceBuffer(DeviceBuffer&& other) noexcept;
  DeviceBuffer& operator=(DeviceBuffer&& other) noexcept;
  ~DeviceBuffer();

  void* data() const noexcept { return data_; }
  std::size_t size_bytes() const noexcept { return size_bytes_; }
  Device device() const noexcept;

  /// Says that another stream uses the buffer too. Reuse then waits for all that is queued on that
  /// stream when the buffer is destroyed, so the stream must still exist then, or be retired.
  void record_stream(Stream stream) const;

 private:
  std::shared_ptr<detail::Gpu> gpu_;
  void* data_ = nullptr;
  std::size_t size_bytes_ = 0;
};

}  // namespace pinfeed
