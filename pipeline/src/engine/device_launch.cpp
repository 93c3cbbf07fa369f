#include "engine/device_launch.hpp"

#include <algorithm>
#include <utility>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

#include "batch/fields.hpp"
#include "engine/batch_builder.hpp"

namespace pinfeed::detail {
namespace {

/// Of so many batches, the fields up to this size come in one copy, and a kernel deals them out.
constexpr std::size_t kBatchesToBundle = 4;
constexpr std::size_t kLargestBundledBytes = 4096;

}  // namespace

class DeviceLaunch::Builder final : public BatchBuilder {
 public:
  Builder(DeviceLaunch& launch, SlotContents contents)
      : BatchBuilder(std::move(contents), launch.stages_, launch.host_memory_),
        launch_(launch),
        first_row_(launch.first_rows_.back()) {
    launch.first_rows_.push_back(first_row_ + size());
  }

  void copy_from(const SlotMemory& slot) {
    place_fields();
    if (!has_scattered_rows()) return;
    // Lent rows come behind the arena, as if they were in it.
    std::size_t size_bytes = slot.arena_used_bytes();
    std::vector<const ArenaBlock*> lent;
    for (RaggedField& field : ragged_fields()) {
      for (const std::size_t row : field.lent_rows) {
        field.rows[row].offset = Ring::aligned(size_bytes);
        size_bytes = Ring::aligned(field.rows[row].offset + field.rows[row].bytes.size());
        lent.push_back(&field.rows[row]);
      }
    }
    arena_ = launch_.allocate_input(size_bytes);
    for (const ArenaBlock& part : slot.arena) launch_.copy_in(arena_ + part.offset, part.bytes);
    for (const ArenaBlock* row : lent) {
      add_pieces(row->bytes, DType::uint8, {device_address(*row), row->bytes.size()},
                 launch_.pieces_);
    }
  }

 private:
  Memory place(const DenseField& part) override {
    Memory memory = launch_.allocate(DeviceUse::field, part.dtype, part.shape);
    if (part.storage) launch_.host_blocks_.push_back({nullptr, part.storage});
    const auto is_lent = [](const LentRow& row) { return row.bytes != nullptr; };
    if (part.lent.empty()) {
      launch_.copy_or_bundle(memory.data, part.bytes);
    } else if (!std::ranges::all_of(part.lent, is_lent)) {
      launch_.copy_in(memory.data, part.bytes);
    }
    for (std::size_t row = 0; row < part.lent.size(); ++row) {
      const auto& [bytes, size_bytes, stored] = part.lent[row];
      const std::size_t row_bytes = part.bytes.size() / part.lent.size();
      add_pieces({bytes, size_bytes}, stored, {memory.data + row * row_bytes, row_bytes},
                 launch_.pieces_);
    }
    return memory;
  }

  Memory allocate_field(DType dtype, const Shape& shape) override {
    Memory memory = launch_.allocate(DeviceUse::field, dtype, shape);
    launch_.hold_stage_behind_copies();
    return memory;
  }

  void* scratch(std::size_t bytes) override { return launch_.allocate_scratch(bytes); }

  std::byte* device_address(const ArenaBlock& block) const override {
    return arena_ + block.offset;
  }
  Device device() const override { return launch_.ledger_->device(); }
  Stream stream() const override { return launch_.stage_stream(); }
  void* upload(std::span<const std::byte> bytes) override { return launch_.upload(bytes); }
  std::uint32_t* rejections() override { return launch_.rejections(stage_number()) + first_row_; }

  DeviceLaunch& launch_;
  /// Among the rows of the launch.
  std::size_t first_row_;
  std::byte* arena_ = nullptr;
};

DeviceLaunch::DeviceLaunch(std::span<const DeviceStage> stages, HostMemory& host_memory,
                           std::shared_ptr<DeviceLedger> ledger, StageScratch& scratch,
                           SideStreams streams, std::size_t batches)
    : stages_(stages),
      host_memory_(host_memory),
      ledger_(std::move(ledger)),
      scratch_(scratch),
      driver_(ledger_->gpu()->driver()),
      streams_(streams),
      started_(ledger_->timed_events().record(streams.copy)),
      done_(ledger_->timed_events().take()),
      bundles_(batches >= kBatchesToBundle) {}

DeviceLaunch::~DeviceLaunch() {
  begun_.reset();
  try {
    if (!done_->has_passed) {
      driver_.synchronize(streams_.copy);
      driver_.synchronize(streams_.stage);
    }
  } catch (const CudaError&) {  // NOLINT(bugprone-empty-catch): a broken GPU runs nothing more
  }
  scratch_.release(done_);
}

void DeviceLaunch::add(const SlotMemory& slot, SlotContents contents) {
  builders_.emplace_back(std::make_unique<Builder>(*this, std::move(contents)))->copy_from(slot);
}

bool DeviceLaunch::begin_stages(std::function<void()> tell) {
  for (const GatherPiece& piece : pieces_) direct_bytes_ += piece.size_bytes;
  gather(pieces_, false);
  deal_out_bundle();
  copied_ = ledger_->timed_events().record(streams_.copy);

  const auto stages = builders_.front()->stages_to_run();
  const auto* shared = stages.empty() ? nullptr : stages.front().run.target<SharedRun>();
  if (shared != nullptr && shared->begin) begun_ = shared->begin(begin_stage(), std::move(tell));
  return begun_ != nullptr;
}

std::vector<StageBatch*> DeviceLaunch::begin_stage() {
  stream_is_in_use_ = false;
  std::vector<StageBatch*> batches;
  batches.reserve(builders_.size());
  for (const auto& builder : builders_) {
    builder->begin_stage();
    batches.push_back(builder.get());
  }
  return batches;
}

std::vector<DeviceLaunch::Result> DeviceLaunch::run_stages() {
  runs_stages_ = true;
  for (const DeviceStage& stage : builders_.front()->stages_to_run()) {
    if (begun_) {
      std::exchange(begun_, nullptr)->finish();
    } else if (const auto* shared = stage.run.target<SharedRun>()) {
      shared->together(begin_stage());
    } else {
      for (StageBatch* batch : begin_stage()) stage.run(*batch);
    }
    for (const auto& builder : builders_) builder->end_stage();
  }
  for (const StageFlags& flags : flags_) {
    driver_.copy_to_host(flags.on_host.data(), flags.on_device, flags.on_host.size_bytes(),
                         stage_stream());
  }
  driver_.record(done_->get(), stage_stream());

  std::vector<Result> results;
  results.reserve(builders_.size());
  for (const auto& builder : builders_)
    results.push_back({builder->take_batch(), builder->decoded()});
  hand_over_storage(results);
  // On this thread, whose next launch then finds their many small blocks in malloc's cache.
  builders_.clear();
  return results;
}

void DeviceLaunch::gather(std::span<const GatherPiece> pieces, bool on_stage_stream) {
  if (pieces.empty()) return;
  if (driver_.is_simulated()) {
    driver_.synchronize(streams_.copy);
    return gather_on_host(pieces);
  }
  const auto* on_device = static_cast<const GatherPiece*>(upload(std::as_bytes(pieces)));
  gather_on_gpu({on_device, pieces.size()}, on_stage_stream ? stage_stream() : streams_.copy);
}

void DeviceLaunch::copy_or_bundle(std::byte* to, std::span<const std::byte> from) {
  if (!bundles_ || from.size() > kLargestBundledBytes) return copy_in(to, from);
  bundle_.insert(bundle_.end(), from.begin(), from.end());
  bundled_fields_.emplace_back(to, from.size());
}

/// On the stage's stream, so that the next copies do not wait for a free multiprocessor.
void DeviceLaunch::deal_out_bundle() {
  const auto* next = static_cast<const std::byte*>(upload(bundle_));
  std::vector<GatherPiece> pieces;
  for (const std::span<std::byte> field : bundled_fields_) {
    add_pieces({next, field.size()}, DType::uint8, field, pieces);
    next += field.size();
  }
  gather(pieces, true);
}

/// Leaves each batch as the only owner of its memory, so that it is the consumer who releases it.
void DeviceLaunch::hand_over_storage(std::span<const Result> results) {
  std::vector<const DeviceStorage*> kept;
  for (const Result& result : results) {
    DeviceStorage* largest = nullptr;
    for (const Tensor& field : result.batch.fields()) {
      auto& storage = static_cast<DeviceStorage&>(BatchAccess::storage(field));
      if (storage.size_bytes() == 0) continue;
      // A batch that is held back cannot be released before the stages end.
      if (!may_reject() && streams_.stage != streams_.copy) storage.written_on(streams_.stage);
      if (largest == nullptr || storage.size_bytes() > largest->size_bytes()) largest = &storage;
      sizes_.kept.push_back(storage.size_bytes());
      kept.push_back(&storage);
    }
    if (largest != nullptr) largest->track_release();
  }
  std::ranges::sort(kept);
  std::erase_if(storages_, [&](const auto& storage) {
    return std::ranges::binary_search(kept, storage.get());
  });
}

std::vector<Rejection> DeviceLaunch::rejections_of(std::size_t batch) const {
  std::vector<Rejection> found;
  for (std::size_t row = first_rows_[batch]; may_reject() && row < first_rows_[batch + 1]; ++row) {
    for (const StageFlags& flags : flags_) {
      if (static_cast<const std::uint32_t*>(flags.on_host.data())[row] != 0)
        found.push_back({row - first_rows_[batch], flags.stage});
    }
  }
  return found;
}

std::vector<std::vector<Rejection>> DeviceLaunch::wait(Recorder& recorder) {
  driver_.synchronize(done_->get());
  done_->has_passed = true;
  const std::int64_t end_ns = now_ns();
  const double copy_seconds = driver_.elapsed_seconds(started_->get(), copied_->get());
  const double stage_seconds =
      stages_.empty() ? 0 : driver_.elapsed_seconds(copied_->get(), done_->get());

  std::vector<std::vector<Rejection>> rejected(first_rows_.size() - 1);
  std::size_t rejected_rows = 0;
  for (std::size_t batch = 0; batch < rejected.size(); ++batch) {
    const std::vector<Rejection>& found = rejected[batch] = rejections_of(batch);
    for (std::size_t i = 0; i < found.size(); ++i)
      rejected_rows += i == 0 || found[i].row != found[i - 1].row ? 1 : 0;
  }

  recorder.update([&](LoaderStats& stats) {
    stats.copy_seconds += copy_seconds;
    stats.device_stage_seconds += stage_seconds;
    stats.copied_bytes += copied_bytes_ + direct_bytes_;
    stats.direct_bytes += direct_bytes_;
    stats.rejected_samples += rejected_rows;
  });
  const auto copy_ns = static_cast<std::int64_t>(copy_seconds * 1e9);
  const auto stage_ns = static_cast<std::int64_t>(stage_seconds * 1e9);
  recorder.add_span("copy", Track::copy, 0, end_ns - stage_ns - copy_ns, copy_ns);
  if (!stages_.empty()) {
    recorder.add_span("device stage", Track::first_stage, streams_.stage_number, end_ns - stage_ns,
                      stage_ns);
  }
  return rejected;
}

LaunchBlocks DeviceLaunch::block_sizes() const {
  LaunchBlocks sizes = sizes_;
  for (const auto& storage : storages_) sizes.inputs.push_back(storage->size_bytes());
  return sizes;
}

Memory DeviceLaunch::allocate(DeviceUse use, DType dtype, const Shape& shape) {
  auto storage = storages_.emplace_back(
      make_process_owned<DeviceStorage>(ledger_, use, dtype, shape, streams_.copy, done_));
  return {storage->data(), std::move(storage)};
}

std::byte* DeviceLaunch::allocate_input(std::size_t size_bytes) {
  return allocate(DeviceUse::scratch, DType::uint8, prepend(size_bytes, {})).data;
}

std::byte* DeviceLaunch::allocate_scratch(std::size_t size_bytes) {
  // No later launch could wait for the end of one that has only begun, so that keeps its own.
  std::byte* const memory = runs_stages_ ? scratch_.allocate(size_bytes, streams_.copy, done_)
                                         : allocate_input(size_bytes);
  if (runs_stages_) sizes_.scratch.push_back(size_bytes);
  hold_stage_behind_copies();
  return memory;
}

Stream DeviceLaunch::stage_stream() {
  if (!std::exchange(stream_is_in_use_, true)) hold_stage_behind_copies();
  return streams_.stage;
}

void DeviceLaunch::hold_stage_behind_copies() {
  if (!stream_is_in_use_ || streams_.stage == streams_.copy) return;
  driver_.record(streams_.handoff, streams_.copy);
  driver_.wait(streams_.stage, streams_.handoff);
}

void* DeviceLaunch::upload(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  std::byte* staged = host_blocks_.emplace_back(host_memory_.allocate(bytes.size())).data;
  std::copy(bytes.begin(), bytes.end(), staged);
  // On the copy stream, where it does not queue up behind the next batch's fields.
  std::byte* to = allocate_input(bytes.size());
  copy_in(to, {staged, bytes.size()});
  hold_stage_behind_copies();
  return to;
}

std::uint32_t* DeviceLaunch::rejections(std::size_t stage) {
  if (flags_.empty() || flags_.back().stage != stage) {
    const std::size_t size_bytes = first_rows_.back() * sizeof(std::uint32_t);
    flags_.push_back({stage, reinterpret_cast<std::uint32_t*>(allocate_input(size_bytes)),
                      ledger_->gpu()->pinned_pool().allocate(size_bytes)});
    driver_.fill_zero(flags_.back().on_device, size_bytes, streams_.copy);
    hold_stage_behind_copies();
  }
  return flags_.back().on_device;
}

void DeviceLaunch::copy_in(std::byte* to, std::span<const std::byte> from) {
  if (from.empty()) return;
  driver_.copy_to_device(to, from.data(), from.size(), streams_.copy);
  copied_bytes_ += from.size();
}

}  // namespace pinfeed::detail
