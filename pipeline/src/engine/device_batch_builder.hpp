#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/batch_builder.hpp"
#include "engine/device_memory.hpp"
#include "engine/gather.hpp"
#include "engine/recorder.hpp"
#include "engine/slot_queue.hpp"

namespace pinfeed::detail {

struct SideStreams {
  /// All device memory is allocated for this one, so that every batch can reuse all of it.
  Stream copy = nullptr;
  Stream stage = nullptr;
  int stage_number = 0;
  /// Orders `stage` after `copy`. Each wait is queued at once, so all batches share it.
  EventHandle handoff = nullptr;
};

/// One batch's copies and kernels on the side streams, and all that must live until they end.
class DeviceBatchBuilder final : public BatchBuilder {
 public:
  DeviceBatchBuilder(std::shared_ptr<SlotLease> lease, SlotContents contents,
                     std::span<const DeviceStage> stages, HostMemory& host_memory,
                     std::shared_ptr<DeviceLedger> ledger, SideStreams streams);
  /// Waits for what was queued, if wait() has not.
  ~DeviceBatchBuilder();

  /// Queues the work. The batch is valid for a stream once it has been recorded on it.
  Batch queue();
  /// Whether the batch must be held back until wait() has found no rejected row.
  bool may_reject() const noexcept { return !flags_.empty(); }
  /// Waits for the work, records its times, and returns the rejected rows.
  std::vector<Rejection> wait(Recorder& recorder);

  /// The sizes of the batch's own blocks, and of those that only the stages need.
  const std::vector<std::size_t>& kept_sizes() const noexcept { return kept_sizes_; }
  std::vector<std::size_t> scratch_sizes() const;

 private:
  /// One stage's rejections().
  struct StageFlags {
    std::size_t stage;
    std::uint32_t* on_device;
    /// Always pinned: a copy to pageable memory would hold the launcher until the stages end.
    PinnedBuffer on_host;
    std::size_t rows;
  };

  Memory place(const DenseField& part) override;
  Memory allocate_field(DType dtype, const Shape& shape) override;
  std::byte* device_address(const ArenaBlock& block) const override;
  Device device() const override { return ledger_->device(); }
  Stream stream() const override;
  void* scratch(std::size_t bytes) override;
  void* upload(std::span<const std::byte> bytes) override;
  std::uint32_t* rejections() override;

  /// The block is promised to the copy stream only, behind what is queued there now.
  Memory allocate_for_copy(DeviceUse use, DType dtype, const Shape& shape);
  std::byte* scratch_for_copy(std::size_t size_bytes);
  void place_scattered_rows();
  void gather_lent_rows();
  /// Does nothing until a stage has asked for its stream, which then waits for them all at once.
  void order_stage_after_copies() const;
  void copy_in(std::byte* to, std::span<const std::byte> from);
  void hand_over_storage(const Batch& batch);

  std::shared_ptr<SlotLease> lease_;
  std::shared_ptr<DeviceLedger> ledger_;
  Driver& driver_;
  SideStreams streams_;
  std::shared_ptr<const Event> started_;
  std::shared_ptr<const Event> copied_;
  std::shared_ptr<const Event> done_;
  bool waited_ = false;
  mutable bool stream_is_in_use_ = false;

  std::vector<std::shared_ptr<DeviceStorage>> storages_;
  std::vector<std::size_t> kept_sizes_;
  std::vector<Memory> uploads_;
  std::byte* arena_ = nullptr;
  std::vector<StageFlags> flags_;
  std::vector<GatherPiece> pieces_;
  std::size_t copied_bytes_ = 0;
  std::size_t direct_bytes_ = 0;
};

}  // namespace pinfeed::detail
