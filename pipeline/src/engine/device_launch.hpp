#pragma once

#include <memory>
#include <vector>

#include <pinfeed/detail/shared_run.hpp>

#include "engine/device_memory.hpp"
#include "engine/gather.hpp"
#include "engine/host_memory.hpp"
#include "engine/recorder.hpp"
#include "engine/stage_scratch.hpp"

namespace pinfeed::detail {

struct SideStreams {
  /// All device memory is allocated for this one, so that every batch can reuse all of it.
  Stream copy = nullptr;
  Stream stage = nullptr;
  int stage_number = 0;
  /// Has `stage` wait for `copy`. Each wait is queued at once, so all launches share it.
  EventHandle handoff = nullptr;
};

/// The copies and kernels of one batch, or of several with the same stages, and all that must live
/// until they end. The batches share the events and the scratch memory. Each has its own fields and
/// its own rejections.
class DeviceLaunch {
 public:
  struct Result {
    /// Valid for a stream once it has been recorded on it.
    Batch batch;
    DecodeCounts decoded;
  };

  DeviceLaunch(std::span<const DeviceStage> stages, HostMemory& host_memory,
               std::shared_ptr<DeviceLedger> ledger, StageScratch& scratch, SideStreams streams,
               std::size_t batches);
  /// Waits for what was queued, if wait() has not.
  ~DeviceLaunch();

  /// Queues a batch's copies. The slot must stay as it is until this launch is destroyed.
  void add(const SlotMemory& slot, SlotContents contents);
  /// After the last add(). True if the first stage has given work to other threads, which call
  /// `tell` once is_ready().
  bool begin_stages(std::function<void()> tell);
  /// Whether run_stages() would not wait.
  bool is_ready() const { return !begun_ || begun_->is_ready(); }
  /// Queues the stages. This and wait() answer for each batch, in the order of add().
  std::vector<Result> run_stages();
  bool is_begun() const noexcept { return begun_ != nullptr; }
  bool has_stages() const noexcept { return !stages_.empty(); }
  /// Whether the batches must be held back until wait() has found no rejected row.
  bool may_reject() const noexcept { return !flags_.empty(); }
  /// Waits for the work, records its times, and returns the rejected rows.
  std::vector<std::vector<Rejection>> wait(Recorder& recorder);

  /// After run_stages().
  LaunchBlocks block_sizes() const;

 private:
  class Builder;

  /// One stage's rejections(), for the rows of all batches.
  struct StageFlags {
    std::size_t stage;
    std::uint32_t* on_device;
    /// Always pinned: a copy to pageable memory would hold the launcher until the stages end.
    PinnedBuffer on_host;
  };

  /// The block is promised to the copy stream only, behind what is queued there now.
  Memory allocate(DeviceUse use, DType dtype, const Shape& shape);
  std::byte* allocate_input(std::size_t size_bytes);
  std::byte* allocate_scratch(std::size_t size_bytes);
  void copy_in(std::byte* to, std::span<const std::byte> from);
  void* upload(std::span<const std::byte> bytes);
  std::vector<StageBatch*> begin_stage();
  void gather(std::span<const GatherPiece> pieces, bool on_stage_stream);
  void copy_or_bundle(std::byte* to, std::span<const std::byte> from);
  void deal_out_bundle();
  std::uint32_t* rejections(std::size_t stage);
  Stream stage_stream();
  /// Does nothing until a stage has asked for its stream, which then waits for them all at once.
  void hold_stage_behind_copies();
  void hand_over_storage(std::span<const Result> results);
  std::vector<Rejection> rejections_of(std::size_t batch) const;

  std::span<const DeviceStage> stages_;
  HostMemory& host_memory_;
  std::shared_ptr<DeviceLedger> ledger_;
  StageScratch& scratch_;
  Driver& driver_;
  SideStreams streams_;
  std::shared_ptr<PooledEvent> started_;
  std::shared_ptr<PooledEvent> copied_;
  std::shared_ptr<PooledEvent> done_;
  bool bundles_;
  bool stream_is_in_use_ = false;
  bool runs_stages_ = false;

  std::vector<std::unique_ptr<Builder>> builders_;
  std::unique_ptr<BegunRun> begun_;
  /// Of each batch among the rows of all, and then their end.
  std::vector<std::size_t> first_rows_{0};
  std::vector<std::shared_ptr<DeviceStorage>> storages_;
  /// Without the inputs.
  LaunchBlocks sizes_;
  /// What the copies read, besides the slots.
  std::vector<Memory> host_blocks_;
  std::vector<StageFlags> flags_;
  /// Of the lent rows.
  std::vector<GatherPiece> pieces_;
  /// Small fields end to end, and where each belongs.
  std::vector<std::byte> bundle_;
  std::vector<std::span<std::byte>> bundled_fields_;
  std::size_t copied_bytes_ = 0;
  std::size_t direct_bytes_ = 0;
};

}  // namespace pinfeed::detail
