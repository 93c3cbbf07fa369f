#include "rows/slot_layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "batch/fields.hpp"

namespace pinfeed::detail {
namespace {

constexpr std::size_t kColumnAlignment = 256;
/// Past any machine's memory, and far from overflow.
constexpr std::size_t kLargestBatchBytes = std::size_t{1} << 46;

template <class T>
std::span<T> array_at(std::span<std::byte> fixed, std::size_t offset, std::size_t count) {
  return {reinterpret_cast<T*>(fixed.data() + offset), count};
}

}  // namespace

SlotLayout::SlotLayout(const Schema& schema, std::size_t batch_size, bool lends_fixed_fields)
    : batch_size_(batch_size),
      runs_(take(Ring::kMaxRuns, sizeof(RunRecord))),
      states_(take(batch_size, sizeof(RowState))),
      offloads_(take(batch_size, sizeof(Offload))),
      rejected_by_(take(batch_size, sizeof(std::size_t))),
      errors_(take(batch_size, sizeof(SlotRef))),
      indices_(take(batch_size, sizeof(std::int64_t))),
      valid_(take(batch_size, sizeof(bool))) {
  for (const Field& field : schema) {
    const std::size_t unit = unit_bytes(field);
    columns_.push_back(
        {field, unit, take(batch_size, field.is_variable() ? sizeof(VariableRow) : unit),
         lends_fixed_fields && !field.is_variable() ? take(batch_size, sizeof(LentRow)) : 0});
  }
}

std::size_t SlotLayout::take(std::size_t count, std::size_t each_bytes) {
  const std::size_t offset = (fixed_bytes_ + kColumnAlignment - 1) & ~(kColumnAlignment - 1);
  if (each_bytes != 0 && count > (kLargestBatchBytes - offset) / each_bytes) {
    throw Error(fmt::format("a batch of {} rows is larger than any memory. Lower batch_size.",
                            batch_size_));
  }
  fixed_bytes_ = offset + count * each_bytes;
  return offset;
}

bool SlotLayout::has_variable_fields() const noexcept {
  return std::any_of(columns_.begin(), columns_.end(),
                     [](const Column& column) { return column.field.is_variable(); });
}

SlotRecords SlotLayout::records(std::span<std::byte> fixed) const noexcept {
  return {array_at<RequestHeader>(fixed, 0, 1)[0],
          array_at<RunRecord>(fixed, runs_, Ring::kMaxRuns),
          array_at<RowState>(fixed, states_, batch_size_),
          array_at<Offload>(fixed, offloads_, batch_size_),
          array_at<std::size_t>(fixed, rejected_by_, batch_size_),
          array_at<SlotRef>(fixed, errors_, batch_size_),
          array_at<std::int64_t>(fixed, indices_, batch_size_),
          array_at<bool>(fixed, valid_, batch_size_)};
}

std::span<VariableRow> SlotLayout::variable_rows(std::span<std::byte> fixed,
                                                 const Column& column) const noexcept {
  return array_at<VariableRow>(fixed, column.offset, batch_size_);
}

std::span<LentRow> SlotLayout::lent_rows(std::span<std::byte> fixed,
                                         const Column& column) const noexcept {
  return array_at<LentRow>(fixed, column.lent_offset, column.lent_offset == 0 ? 0 : batch_size_);
}

SlotContents SlotLayout::contents(const SlotMemory& memory, std::size_t runs,
                                  bool with_valid_field) const {
  const SlotRecords slot = records(memory.fixed);
  const std::size_t rows = slot.header.rows;
  SlotContents contents;
  for (const Column& column : columns_) {
    const Field& field = column.field;
    if (!field.is_variable()) {
      contents.dense.push_back({field.name, field.dtype, prepend(rows, field.shape),
                                memory.fixed.subspan(column.offset, rows * column.unit_bytes)});
      if (column.lent_offset != 0)
        contents.dense.back().lent = lent_rows(memory.fixed, column).first(rows);
      continue;
    }
    RaggedField& ragged =
        contents.ragged.emplace_back(RaggedField{field, {}, {}, contents.dense.size()});
    ragged.rows.reserve(rows);
    ragged.lengths.reserve(rows);
    for (const VariableRow& ref : variable_rows(memory.fixed, column).first(rows)) {
      const std::size_t size_bytes = ref.length * column.unit_bytes;
      if (ref.lent != nullptr) ragged.lent_rows.push_back(ragged.rows.size());
      ragged.rows.push_back(
          {ref.offset, ref.lent != nullptr ? std::span(const_cast<std::byte*>(ref.lent), size_bytes)
                                           : memory.at({ref.offset, size_bytes})});
      ragged.lengths.push_back(static_cast<std::int64_t>(ref.length));
    }
  }
  const auto indices = slot.indices.first(rows);
  contents.indices.assign(indices.begin(), indices.end());
  contents.dense.push_back(
      {std::string(kIndexField), DType::int64, prepend(rows, {}), std::as_writable_bytes(indices)});
  if (with_valid_field) {
    contents.dense.push_back({std::string(kValidField), DType::boolean, prepend(rows, {}),
                              std::as_writable_bytes(slot.valid.first(rows))});
    for (std::size_t row = 0; row < rows; ++row) {
      if (!slot.valid[row]) contents.skipped_rows.push_back(row);
    }
  }
  for (RunRecord& run : slot.runs.first(runs)) {
    if (run.time.busy_ns > 0) contents.times.push_back(std::exchange(run.time, {}));
  }
  const RequestHeader& header = slot.header;
  contents.epoch = header.epoch;
  contents.stage_rng =
      [rng = epoch_rng(header.seed, header.epoch, Draws::stage), first = header.first_position,
       stride = header.position_stride](std::size_t row) { return rng.fork(first + row * stride); };
  return contents;
}

}  // namespace pinfeed::detail
