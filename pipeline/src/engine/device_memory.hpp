#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/device_buffer.hpp>

#include "batch/storage.hpp"
#include "engine/event_pool.hpp"

namespace pinfeed::detail {

/// A stream for a loader's copies and stages.
OwnedStream make_side_stream(const std::shared_ptr<Gpu>& gpu, int priority);

/// What a block of device memory is for.
enum class DeviceUse { field, scratch };

/// Memory from our allocator or from a FieldAllocator.
struct DeviceBlock {
  DeviceBuffer own;
  std::unique_ptr<FieldBlock> foreign;
};

/// The sizes of a launch's blocks, in bytes.
struct LaunchBlocks {
  /// The batches' own.
  std::vector<std::size_t> kept;
  /// What was copied for the stages alone.
  std::vector<std::size_t> inputs;
  /// From StageScratch.
  std::vector<std::size_t> scratch;
};

/// Released batches that the consumer's stream has not got past, and which so cannot be reused.
struct Backlog {
  std::size_t batches = 0;
  std::size_t bytes = 0;
};

/// Counts one loader's device memory. Thread-safe; batches keep it alive.
class DeviceLedger {
 public:
  /// A `limit_bytes` of zero is no limit. `fields` may be null.
  DeviceLedger(Device device, std::size_t limit_bytes, std::shared_ptr<FieldAllocator> fields);

  /// Throws OutOfMemoryError, also for the limit.
  DeviceBlock allocate(DeviceUse use, DType dtype, const Shape& shape, Stream stream);
  /// As allocate(), but without counting the block.
  DeviceBlock find_block(DeviceUse use, DType dtype, const Shape& shape, Stream stream) const;
  void note_free(std::size_t size_bytes) noexcept;
  /// For a batch's memory that `stream` may still be reading.
  void note_release(std::size_t size_bytes, Stream stream) noexcept;

  /// Takes what the consumer has got past out of the backlog. For one thread only.
  void update_backlog();
  Backlog backlog();
  EventPool& timed_events() const noexcept { return *timed_events_; }
  const std::shared_ptr<Gpu>& gpu() const noexcept { return gpu_; }
  Device device() const noexcept { return device_; }

 private:
  struct Release {
    std::shared_ptr<PooledEvent> passed;
    std::size_t size_bytes;
  };

  Device device_;
  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<EventPool> timed_events_ = std::make_shared<EventPool>(gpu_, true);
  std::shared_ptr<EventPool> plain_events_ = std::make_shared<EventPool>(gpu_, false);
  std::size_t limit_bytes_;
  std::shared_ptr<FieldAllocator> fields_;
  std::mutex mutex_;
  std::size_t live_bytes_ = 0;
  std::size_t backlog_bytes_ = 0;
  std::deque<Release> releases_;
};

/// One tensor's device memory. Each has its own, so that keeping the labels does not keep the
/// images.
class DeviceStorage final : public BlockStorage {
 public:
  /// `ready` is recorded once the contents are complete.
  DeviceStorage(std::shared_ptr<DeviceLedger> ledger, DeviceUse use, DType dtype,
                const Shape& shape, Stream stream, std::shared_ptr<const PooledEvent> ready);
  ~DeviceStorage() override;

  std::byte* data() const noexcept { return data_; }
  std::size_t size_bytes() const noexcept { return size_bytes_; }
  /// For memory that may be released while a stage on `stream` still writes it.
  void written_on(Stream stream);
  /// Has this storage stand for its batch in the backlog.
  void track_release() noexcept { tracked_ = true; }

  Device device() const noexcept override { return ledger_->device(); }
  void record_stream(Stream stream) override;
  void copy_to_host(std::span<std::byte> to, const void* from) override;

 private:
  std::shared_ptr<DeviceLedger> ledger_;
  DeviceBuffer buffer_;
  std::byte* data_ = nullptr;
  std::size_t size_bytes_;
  Stream allocated_for_;
  bool is_written_elsewhere_ = false;
  std::shared_ptr<const PooledEvent> ready_;
  bool tracked_ = false;
  /// The first stream recorded, which delivery does before anyone else can.
  std::optional<Stream> consumer_;
};

}  // namespace pinfeed::detail
