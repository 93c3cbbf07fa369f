#include "engine/device_batch_builder.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

#include "batch/fields.hpp"

namespace pinfeed::detail {

DeviceBatchBuilder::DeviceBatchBuilder(std::shared_ptr<SlotLease> lease, SlotContents contents,
                                       std::span<const DeviceStage> stages, HostMemory& host_memory,
                                       std::shared_ptr<DeviceLedger> ledger, SideStreams streams)
    : BatchBuilder(std::move(contents), stages, host_memory),
      lease_(std::move(lease)),
      ledger_(std::move(ledger)),
      driver_(ledger_->gpu()->driver()),
      streams_(streams),
      started_(ledger_->events().take()),
      copied_(ledger_->events().take()),
      done_(ledger_->events().take()) {}

DeviceBatchBuilder::~DeviceBatchBuilder() {
  if (waited_) return;
  try {
    driver_.synchronize(streams_.copy);
    driver_.synchronize(streams_.stage);
  } catch (const CudaError&) {  // NOLINT(bugprone-empty-catch): a broken GPU runs nothing more
  }
}

Batch DeviceBatchBuilder::queue() {
  driver_.record(started_->get(), streams_.copy);
  place_fields();
  if (has_scattered_rows()) place_scattered_rows();
  if (!pieces_.empty()) gather_lent_rows();
  driver_.record(copied_->get(), streams_.copy);

  Batch batch = finish();
  for (const StageFlags& flags : flags_) {
    driver_.copy_to_host(flags.on_host.data(), flags.on_device, flags.rows * sizeof(std::uint32_t),
                         stream());
  }
  driver_.record(done_->get(), stream());
  hand_over_storage(batch);
  return batch;
}

void DeviceBatchBuilder::place_scattered_rows() {
  // Lent rows come behind the arena, as if they were in it.
  std::size_t size_bytes = lease_->memory().arena_used_bytes();
  std::vector<const ArenaBlock*> lent;
  for (RaggedField& field : ragged_fields()) {
    for (const std::size_t row : field.lent_rows) {
      field.rows[row].offset = Ring::aligned(size_bytes);
      size_bytes = Ring::aligned(field.rows[row].offset + field.rows[row].bytes.size());
      lent.push_back(&field.rows[row]);
    }
  }
  arena_ = scratch_for_copy(size_bytes);
  for (const ArenaBlock& part : lease_->memory().arena) copy_in(arena_ + part.offset, part.bytes);
  for (const ArenaBlock* row : lent) {
    add_pieces(row->bytes, DType::uint8, {device_address(*row), row->bytes.size()}, pieces_);
  }
}

void DeviceBatchBuilder::gather_lent_rows() {
  for (const GatherPiece& piece : pieces_) direct_bytes_ += piece.size_bytes;
  if (driver_.is_simulated()) {
    driver_.synchronize(streams_.copy);
    return gather_on_host(pieces_);
  }
  gather_on_gpu(
      {static_cast<const GatherPiece*>(upload(std::as_bytes(std::span(pieces_)))), pieces_.size()},
      streams_.copy);
}

/// Leaves the batch as the only owner of its memory, so that it is the consumer who releases it.
void DeviceBatchBuilder::hand_over_storage(const Batch& batch) {
  DeviceStorage* largest = nullptr;
  std::erase_if(storages_, [&](const std::shared_ptr<DeviceStorage>& storage) {
    const auto fields = batch.fields();
    const auto holds_it = [&](const Tensor& field) { return field.raw_data() == storage->data(); };
    if (storage->size_bytes() == 0 || std::none_of(fields.begin(), fields.end(), holds_it))
      return false;
    // A batch that is held back cannot be released before the stages end.
    if (!may_reject() && streams_.stage != streams_.copy) storage->written_on(streams_.stage);
    if (largest == nullptr || storage->size_bytes() > largest->size_bytes()) {
      largest = storage.get();
    }
    kept_sizes_.push_back(storage->size_bytes());
    return true;
  });
  if (largest != nullptr) largest->track_release();
}

std::vector<Rejection> DeviceBatchBuilder::wait(Recorder& recorder) {
  driver_.synchronize(done_->get());
  waited_ = true;
  const std::int64_t end_ns = now_ns();
  const double copy_seconds = driver_.elapsed_seconds(started_->get(), copied_->get());
  const double stage_seconds =
      stages_.empty() ? 0 : driver_.elapsed_seconds(copied_->get(), done_->get());

  std::vector<Rejection> rejected;
  std::set<std::size_t> rejected_rows;
  for (const StageFlags& flags : flags_) {
    for (std::size_t row = 0; row < flags.rows; ++row) {
      if (static_cast<const std::uint32_t*>(flags.on_host.data())[row] == 0) continue;
      rejected.push_back({row, flags.stage});
      rejected_rows.insert(row);
    }
  }
  std::sort(rejected.begin(), rejected.end());

  recorder.update([&](LoaderStats& stats) {
    stats.copy_seconds += copy_seconds;
    stats.device_stage_seconds += stage_seconds;
    stats.copied_bytes += copied_bytes_ + direct_bytes_;
    stats.direct_bytes += direct_bytes_;
    stats.rejected_samples += rejected_rows.size();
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

std::vector<std::size_t> DeviceBatchBuilder::scratch_sizes() const {
  std::vector<std::size_t> sizes;
  sizes.reserve(storages_.size());
  for (const auto& storage : storages_) sizes.push_back(storage->size_bytes());
  return sizes;
}

Memory DeviceBatchBuilder::place(const DenseField& part) {
  Memory memory = allocate_for_copy(DeviceUse::field, part.dtype, part.shape);
  const auto is_lent = [](const LentRow& row) { return row.bytes != nullptr; };
  if (part.lent.empty() || !std::ranges::all_of(part.lent, is_lent))
    copy_in(memory.data, part.bytes);
  for (std::size_t row = 0; row < part.lent.size(); ++row) {
    const auto& [bytes, size_bytes, stored] = part.lent[row];
    const std::size_t row_bytes = part.bytes.size() / part.lent.size();
    add_pieces({bytes, size_bytes}, stored, {memory.data + row * row_bytes, row_bytes}, pieces_);
  }
  return memory;
}

Memory DeviceBatchBuilder::allocate_field(DType dtype, const Shape& shape) {
  Memory memory = allocate_for_copy(DeviceUse::field, dtype, shape);
  order_stage_after_copies();
  return memory;
}

void* DeviceBatchBuilder::scratch(std::size_t bytes) {
  std::byte* const memory = scratch_for_copy(bytes);
  order_stage_after_copies();
  return memory;
}

Memory DeviceBatchBuilder::allocate_for_copy(DeviceUse use, DType dtype, const Shape& shape) {
  // Only a field can reach a forked child's code, and the check for that is a system call.
  auto storage =
      use == DeviceUse::field
          ? make_process_owned<DeviceStorage>(ledger_, use, dtype, shape, streams_.copy, done_)
          : std::make_shared<DeviceStorage>(ledger_, use, dtype, shape, streams_.copy, done_);
  storages_.push_back(storage);
  return {storage->data(), std::move(storage)};
}

std::byte* DeviceBatchBuilder::scratch_for_copy(std::size_t size_bytes) {
  return allocate_for_copy(DeviceUse::scratch, DType::uint8, prepend(size_bytes, {})).data;
}

Stream DeviceBatchBuilder::stream() const {
  if (!std::exchange(stream_is_in_use_, true)) order_stage_after_copies();
  return streams_.stage;
}

void DeviceBatchBuilder::order_stage_after_copies() const {
  if (!stream_is_in_use_ || streams_.stage == streams_.copy) return;
  driver_.record(streams_.handoff, streams_.copy);
  driver_.wait(streams_.stage, streams_.handoff);
}

std::byte* DeviceBatchBuilder::device_address(const ArenaBlock& block) const {
  return arena_ + block.offset;
}

void* DeviceBatchBuilder::upload(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  std::byte* staged = uploads_.emplace_back(host_memory_.allocate(bytes.size())).data;
  std::copy(bytes.begin(), bytes.end(), staged);
  // On the copy stream, where it does not queue up behind the next batch's fields.
  std::byte* to = scratch_for_copy(bytes.size());
  copy_in(to, {staged, bytes.size()});
  order_stage_after_copies();
  return to;
}

std::uint32_t* DeviceBatchBuilder::rejections() {
  if (flags_.empty() || flags_.back().stage != stage_number()) {
    const std::size_t size_bytes = size() * sizeof(std::uint32_t);
    flags_.push_back({stage_number(), static_cast<std::uint32_t*>(scratch(size_bytes)),
                      ledger_->gpu()->pinned_pool().allocate(size_bytes), size()});
    driver_.fill_zero(flags_.back().on_device, size_bytes,
                      stream_is_in_use_ ? streams_.stage : streams_.copy);
  }
  return flags_.back().on_device;
}

void DeviceBatchBuilder::copy_in(std::byte* to, std::span<const std::byte> from) {
  if (from.empty()) return;
  driver_.copy_to_device(to, from.data(), from.size(), streams_.copy);
  copied_bytes_ += from.size();
}

}  // namespace pinfeed::detail
