#include "engine/device_memory.hpp"

#include <fmt/core.h>

#include <utility>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/out_of_memory_error.hpp>

#include "batch/fields.hpp"

namespace pinfeed::detail {

OwnedStream make_side_stream(const std::shared_ptr<Gpu>& gpu, int priority) {
  OwnedStream stream(gpu, priority);
  // Where there are several GPUs, a batch may be copied to another one. Without peer access
  // cudaMemcpyAsync fails on mapped pages, so the batches then lie in cudaMalloc segments.
  if (cuda_device_count() > 1) gpu->allocator().keep_plain(stream.get());
  return stream;
}

DeviceLedger::DeviceLedger(Device device, std::size_t limit_bytes,
                           std::shared_ptr<FieldAllocator> fields)
    : device_(device),
      gpu_(detail::gpu(device)),
      limit_bytes_(limit_bytes),
      fields_(std::move(fields)) {}

DeviceBlock DeviceLedger::allocate(DeviceUse use, DType dtype, const Shape& shape, Stream stream) {
  const std::size_t size_bytes = array_bytes(dtype, shape);
  {
    const std::lock_guard lock(mutex_);
    const std::size_t held_bytes = live_bytes_ + backlog_bytes_;
    if (limit_bytes_ != 0 && held_bytes + size_bytes > limit_bytes_) {
      throw OutOfMemoryError(
          fmt::format("the loader needs {} more on {}, but holds {} of its limit of {}, counting "
                      "the batches that you keep.\n  Keep fewer batches, lower batch_size, or "
                      "raise device_memory_limit_bytes.",
                      format_bytes(size_bytes), device_.name(), format_bytes(held_bytes),
                      format_bytes(limit_bytes_)),
          {.diagnosis = Diagnosis::memory_cap,
           .device = device_,
           .requested_bytes = size_bytes,
           .limit_bytes = limit_bytes_,
           .allocated_bytes = held_bytes});
    }
  }
  DeviceBlock block = find_block(use, dtype, shape, stream);
  const std::lock_guard lock(mutex_);
  live_bytes_ += size_bytes;
  return block;
}

DeviceBlock DeviceLedger::find_block(DeviceUse use, DType dtype, const Shape& shape,
                                     Stream stream) const {
  const std::size_t size_bytes = array_bytes(dtype, shape);
  if (!fields_) return {DeviceBuffer(size_bytes, device_, stream), nullptr};
  if (use == DeviceUse::scratch) {
    try {
      return {DeviceBuffer(size_bytes, device_, stream), nullptr};
    } catch (const OutOfMemoryError&) {  // NOLINT(bugprone-empty-catch): ask the framework
      // Its cache may hold all of the GPU, and it gives that up only for a request of its own.
    }
  }
  if (auto block = fields_->on_gpu(dtype, shape, device_, stream)) return {{}, std::move(block)};
  const MemoryInfo card = gpu_->driver().memory_info();
  throw OutOfMemoryError(
      fmt::format("{} is out of memory: a batch needs {} more, and {} of {} is free.\n  Keep "
                  "fewer batches, lower the batch size, or free some memory.",
                  device_.name(), format_bytes(size_bytes), format_bytes(card.free_bytes),
                  format_bytes(card.total_bytes)),
      {.device = device_,
       .requested_bytes = size_bytes,
       .total_bytes = card.total_bytes,
       .free_bytes = card.free_bytes});
}

void DeviceLedger::note_free(std::size_t size_bytes) noexcept {
  const std::lock_guard lock(mutex_);
  live_bytes_ -= size_bytes;
}

void DeviceLedger::note_release(std::size_t size_bytes, Stream stream) noexcept {
  try {
    if (!gpu_->driver().capture_id(stream)) {
      auto passed = plain_events_->record(stream);
      const std::lock_guard lock(mutex_);
      releases_.push_back({std::move(passed), size_bytes});
      backlog_bytes_ += size_bytes;
      live_bytes_ -= size_bytes;
      return;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): this only paces the loader
  }
  note_free(size_bytes);
}

void DeviceLedger::update_backlog() {
  std::unique_lock lock(mutex_);
  while (!releases_.empty()) {
    const EventHandle oldest = releases_.front().passed->get();
    lock.unlock();
    if (!gpu_->driver().is_done(oldest)) return;
    lock.lock();
    backlog_bytes_ -= releases_.front().size_bytes;
    releases_.pop_front();
  }
}

Backlog DeviceLedger::backlog() {
  const std::lock_guard lock(mutex_);
  return {releases_.size(), backlog_bytes_};
}

DeviceStorage::DeviceStorage(std::shared_ptr<DeviceLedger> ledger, DeviceUse use, DType dtype,
                             const Shape& shape, Stream stream,
                             std::shared_ptr<const PooledEvent> ready)
    : ledger_(std::move(ledger)),
      size_bytes_(array_bytes(dtype, shape)),
      allocated_for_(stream),
      ready_(std::move(ready)) {
  DeviceBlock found = ledger_->allocate(use, dtype, shape, stream);
  buffer_ = std::move(found.own);
  block = std::move(found.foreign);
  data_ = static_cast<std::byte*>(block ? block->data() : buffer_.data());
}

DeviceStorage::~DeviceStorage() {
  if (block && is_written_elsewhere_ && !ready_->has_passed) {
    try {
      ledger_->gpu()->driver().wait(allocated_for_, ready_->get());
    } catch (const CudaError&) {  // NOLINT(bugprone-empty-catch): a broken GPU writes no more
    }
  }
  // Freed first: once the ledger's event has passed, so has the allocator's.
  buffer_ = {};
  block.reset();
  if (tracked_ && consumer_) {
    ledger_->note_release(size_bytes_, *consumer_);
  } else {
    ledger_->note_free(size_bytes_);
  }
}

void DeviceStorage::written_on(Stream stream) {
  buffer_.record_stream(stream);
  is_written_elsewhere_ = true;
}

void DeviceStorage::record_stream(Stream stream) {
  if (!ready_->has_passed) ledger_->gpu()->driver().wait(stream, ready_->get());
  buffer_.record_stream(stream);
  if (!consumer_) consumer_ = stream;
}

void DeviceStorage::copy_to_host(std::span<std::byte> to, const void* from) {
  if (!consumer_) {
    throw Error("a device stage cannot wait for its fields. Read them with host_input().");
  }
  Driver& driver = ledger_->gpu()->driver();
  driver.copy_to_host(to.data(), from, to.size(), *consumer_);
  driver.synchronize(*consumer_);
}

}  // namespace pinfeed::detail
