#include <utility>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/device_buffer.hpp>
#include <pinfeed/pinned_buffer.hpp>

namespace pinfeed {

DeviceBuffer::DeviceBuffer(std::size_t size_bytes, Device device, Stream stream)
    : gpu_(detail::gpu(device)),
      data_(gpu_->allocator().allocate(size_bytes, stream)),
      size_bytes_(size_bytes) {}

DeviceBuffer::DeviceBuffer(DeviceBuffer&& other) noexcept
    : gpu_(std::move(other.gpu_)),
      data_(std::exchange(other.data_, nullptr)),
      size_bytes_(std::exchange(other.size_bytes_, 0)) {}

DeviceBuffer& DeviceBuffer::operator=(DeviceBuffer&& other) noexcept {
  DeviceBuffer taken(std::move(other));
  std::swap(gpu_, taken.gpu_);
  std::swap(data_, taken.data_);
  std::swap(size_bytes_, taken.size_bytes_);
  return *this;
}

DeviceBuffer::~DeviceBuffer() {
  if (data_ != nullptr) gpu_->allocator().deallocate(data_);
}

Device DeviceBuffer::device() const noexcept { return gpu_ ? gpu_->device() : Device::cpu(); }

void DeviceBuffer::record_stream(Stream stream) const {
  if (data_ != nullptr) gpu_->allocator().record_stream(data_, stream);
}

PinnedBuffer::PinnedBuffer(std::size_t size_bytes, Device device)
    : PinnedBuffer(detail::gpu(device)->pinned_pool().allocate(size_bytes)) {}

PinnedBuffer::PinnedBuffer(PinnedBuffer&& other) noexcept
    : pool_(std::move(other.pool_)),
      data_(std::exchange(other.data_, nullptr)),
      size_bytes_(std::exchange(other.size_bytes_, 0)) {}

PinnedBuffer& PinnedBuffer::operator=(PinnedBuffer&& other) noexcept {
  PinnedBuffer taken(std::move(other));
  std::swap(pool_, taken.pool_);
  std::swap(data_, taken.data_);
  std::swap(size_bytes_, taken.size_bytes_);
  return *this;
}

PinnedBuffer::~PinnedBuffer() {
  if (data_ != nullptr) pool_->release(data_);
}

void PinnedBuffer::record_stream(Stream stream) const {
  if (data_ != nullptr) pool_->record_stream(data_, stream);
}

}  // namespace pinfeed
