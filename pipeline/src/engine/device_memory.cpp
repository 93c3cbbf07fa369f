#include "engine/device_memory.hpp"

#include <fmt/core.h>

#include <utility>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/out_of_memory_error.hpp>

namespace pinfeed::detail {

DeviceLedger::DeviceLedger(Device device, std::size_t limit_bytes)
    : device_(device), gpu_(detail::gpu(device)), limit_bytes_(limit_bytes) {}

DeviceBuffer DeviceLedger::allocate(std::size_t size_bytes, Stream stream) {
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
  DeviceBuffer buffer(size_bytes, device_, stream);
  const std::lock_guard lock(mutex_);
  live_bytes_ += size_bytes;
  return buffer;
}

void DeviceLedger::note_free(std::size_t size_bytes) noexcept {
  const std::lock_guard lock(mutex_);
  live_bytes_ -= size_bytes;
}

void DeviceLedger::note_release(std::size_t size_bytes, Stream stream) noexcept {
  try {
    if (!gpu_->driver().capture_id(stream)) {
      Event passed(gpu_, false);
      gpu_->driver().record(passed.get(), stream);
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

Backlog DeviceLedger::backlog() {
  const std::lock_guard lock(mutex_);
  while (!releases_.empty() && gpu_->driver().is_done(releases_.front().passed.get())) {
    backlog_bytes_ -= releases_.front().size_bytes;
    releases_.pop_front();
  }
  return {releases_.size(), backlog_bytes_};
}

DeviceStorage::DeviceStorage(std::shared_ptr<DeviceLedger> ledger, std::size_t size_bytes,
                             Stream stream, std::shared_ptr<const Event> ready)
    : ledger_(std::move(ledger)),
      buffer_(ledger_->allocate(size_bytes, stream)),
      ready_(std::move(ready)) {}

DeviceStorage::~DeviceStorage() {
  const std::size_t size_bytes = buffer_.size_bytes();
  // Freed first: once the ledger's event has passed, so has the allocator's.
  buffer_ = {};
  if (tracked_ && consumer_) {
    ledger_->note_release(size_bytes, *consumer_);
  } else {
    ledger_->note_free(size_bytes);
  }
}

void DeviceStorage::record_stream(Stream stream) {
  ledger_->gpu()->driver().wait(stream, ready_->get());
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
