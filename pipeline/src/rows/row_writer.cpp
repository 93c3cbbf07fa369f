#include "rows/row_writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>
#include <utility>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/loader_memory.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/remote_error.hpp>

#include "batch/fields.hpp"
#include "engine/recorder.hpp"

namespace pinfeed {
namespace detail {
namespace {

constexpr std::size_t kLongestErrorText = 8000;

/// What this process could ever hold. A longer row is the sample's fault, as with a damaged header,
/// and not the ring's.
std::size_t largest_row_bytes() {
  return std::min(std::size_t{1} << 40, usable_memory().limit_bytes);
}

/// Shorter rows are not worth reading the limits for.
constexpr std::size_t kUncheckedRowBytes = std::size_t{256} << 20;

}  // namespace

RowWriter::RowWriter(const SlotLayout& layout, Run& run)
    : layout_(layout),
      columns_(layout.columns()),
      run_(run),
      fixed_(run.fixed()),
      records_(layout.records(fixed_)),
      record_(records_.runs[run.number()]),
      follows_a_death_(std::exchange(record_.entered, true)),
      first_row_(run.number() * records_.header.rows_per_run),
      end_row_(std::min(first_row_ + records_.header.rows_per_run, records_.header.rows)),
      sample_rng_(epoch_rng(records_.header.seed, records_.header.epoch, Draws::sample)),
      touched_((end_row_ - first_row_) * columns_.size()),
      start_ns_(now_ns()) {}

RowWriter::~RowWriter() {
  begin_phase(Phase::other);
  record_.time.worker = run_.worker();
  record_.time.start_ns = start_ns_;
  record_.time.busy_ns += now_ns() - start_ns_;
  record_.entered = false;
}

std::int64_t RowWriter::nanoseconds_in(Phase phase) const noexcept {
  return record_.time.phase_ns[static_cast<std::size_t>(phase)];
}

Sample RowWriter::begin_row(std::size_t row) {
  dropped_.clear();
  ++rows_begun_;
  const RequestHeader& header = records_.header;
  return make_sample(row, header.first_position + row * header.position_stride);
}

void RowWriter::repair_row(std::size_t row, std::span<const DeviceStage> stages) {
  run_.set_item(static_cast<std::int64_t>(row));
  Sample sample = begin_row(row);
  std::vector<VariableRow> drafts(columns_.size());
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    touched(row, column) = 1;
    if (field(column).is_variable()) drafts[column] = variable_row(row, column);
  }
  drafts_ = std::move(drafts);
  stages[records_.rejected_by[row] - 1].repair(sample);
  drafts = std::exchange(drafts_, {});
  std::atomic_signal_fence(std::memory_order_release);
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    if (field(column).is_variable()) variable_row(row, column) = drafts[column];
  }
  finish_row(row);
}

VariableRow& RowWriter::variable_row(std::size_t row, std::size_t column) {
  return drafts_.empty() ? layout_.variable_rows(fixed_, columns_[column])[row] : drafts_[column];
}

Sample RowWriter::begin_dropped_row(std::uint64_t position) {
  dropped_.resize(columns_.size());
  return make_sample(0, position);
}

Sample RowWriter::make_sample(std::size_t row, std::uint64_t position) {
  for (std::size_t column = 0; column < columns_.size(); ++column) touched(row, column) = 0;
  // Those of a repair that has thrown.
  drafts_.clear();
  Sample sample(*this, row);
  sample.rng_ = sample_rng_.fork(position);
  sample.epoch_ = records_.header.epoch;
  sample.offload_ = records_.offloads[row];
  return sample;
}

void RowWriter::finish_row(std::size_t row) {
  begin_phase(Phase::other);
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    if (touched(row, column) != 0) continue;
    if (field(column).is_variable()) {
      variable_row(row, column) = {};
    } else {
      open(row, column, true);
    }
  }
  // A worker that is killed now must not leave the mark without the data.
  std::atomic_signal_fence(std::memory_order_release);
  records_.states[row] = RowState::done;
}

RowState RowWriter::fail_row(std::size_t row) {
  begin_phase(Phase::other);
  RowState state = RowState::broken;
  std::string text;
  try {
    throw;
  } catch (const RunAbandoned&) {
    throw;
  } catch (const std::bad_alloc&) {
    text = "out of host memory (std::bad_alloc)";
  } catch (const RemoteError& error) {
    text = error.what();
    state = RowState::unreachable;
  } catch (const std::exception& error) {
    text = error.what();
    const bool is_ours = dynamic_cast<const FieldError*>(&error) != nullptr ||
                         dynamic_cast<const SharedMemoryError*>(&error) != nullptr;
    if (!is_ours) state = RowState::failed;
  } catch (...) {
    text = "an exception that is not a std::exception";
  }
  if (records_.header.original_error != nullptr) {
    *records_.header.original_error = std::current_exception();
  }
  records_.errors[row] = write_text(std::string_view(text).substr(0, kLongestErrorText));
  std::atomic_signal_fence(std::memory_order_release);
  return records_.states[row] = state;
}

SlotRef RowWriter::write_text(std::string_view text) {
  if (text.empty()) return {};
  const ArenaBlock block = run_.allocate(text.size(), 1);
  std::memcpy(block.bytes.data(), text.data(), text.size());
  return {block.offset, text.size()};
}

std::size_t RowWriter::column_of(std::string_view name) const {
  for (std::size_t column = 0; column < columns_.size(); ++column) {
    if (columns_[column].field.name == name) return column;
  }
  throw_unknown_field(name, list_names(columns_, [](const auto& c) { return c.field.name; }));
}

std::span<std::byte> RowWriter::open(std::size_t row, std::size_t column, bool zeroed) {
  const SlotLayout::Column& where = columns_[column];
  if (!where.field.is_variable()) {
    const auto bytes = fixed_.subspan(where.offset + row * where.unit_bytes, where.unit_bytes);
    const bool is_first = std::exchange(touched(row, column), 1) == 0;
    if (is_first && zeroed) std::memset(bytes.data(), 0, bytes.size());
    if (where.lent_offset != 0) {
      // A wrapper may change what the data set inside it has lent.
      const LentRow lent = std::exchange(layout_.lent_rows(fixed_, where)[row], {});
      if (!is_first && lent.bytes != nullptr)
        copy_widened({lent.bytes, lent.size_bytes}, lent.stored, bytes);
    }
    return bytes;
  }
  if (touched(row, column) == 0) {
    throw FieldError(
        fmt::format(R"(field "{0}" has a variable length. Give it first: field<T>("{0}", length).)",
                    printable(where.field.name)));
  }
  if (!dropped_.empty()) return dropped_[column];
  const VariableRow& ref = variable_row(row, column);
  if (ref.lent != nullptr) {
    // Workers do not map the cache. After a repair that fails so, the row is loaded again.
    throw FieldError(fmt::format("field \"{}\" lies in the loader's memory cache.",
                                 printable(where.field.name)));
  }
  return run_.at({ref.offset, ref.length * where.unit_bytes});
}

std::span<std::byte> RowWriter::resize(std::size_t row, std::size_t column, std::size_t length) {
  const SlotLayout::Column& where = columns_[column];
  if (!where.field.is_variable()) {
    throw FieldError(
        fmt::format("field \"{}\" has a fixed shape. Leave out the length, or start its shape with "
                    "pf::variable.",
                    printable(where.field.name)));
  }
  const std::size_t unit = std::max<std::size_t>(where.unit_bytes, 1);
  if (length > kUncheckedRowBytes / unit && length > largest_row_bytes() / unit) {
    throw SampleError(
        fmt::format("field \"{}\" has the length {}, which is more than all {} of memory.",
                    printable(where.field.name), length, format_bytes(largest_row_bytes())));
  }
  touched(row, column) = 1;
  const std::size_t size_bytes = length * where.unit_bytes;
  if (!dropped_.empty()) {
    dropped_[column].resize(size_bytes);
    return dropped_[column];
  }
  const std::size_t blocks_per_row = (++blocks_taken_ + rows_begun_ - 1) / rows_begun_;
  const ArenaBlock block = run_.allocate(size_bytes, blocks_per_row * records_.header.rows);
  variable_row(row, column) = {block.offset, length};
  return block.bytes;
}

bool RowWriter::refer(std::size_t row, std::size_t column, std::span<const std::byte> bytes,
                      DType stored) {
  const SlotLayout::Column& where = columns_[column];
  if (where.field.is_variable()) {
    variable_row(row, column) = {0, bytes.size() / where.unit_bytes, bytes.data()};
  } else {
    // A wrapper that has opened the field may still hold its memory, and expects the row there.
    if (touched(row, column) != 0) return false;
    // A wrapper may have given the field another size.
    const std::size_t elements = where.unit_bytes / size_of(where.field.dtype);
    const bool fits = where.field.dtype == stored || where.field.dtype == DType::int64;
    if (where.lent_offset == 0 || !fits || bytes.size() != elements * size_of(stored)) return false;
    layout_.lent_rows(fixed_, where)[row] = {bytes.data(), bytes.size(), stored};
  }
  touched(row, column) = 1;
  return true;
}

void RowWriter::begin_phase(Phase phase) noexcept {
  if (phase == phase_) return;
  const std::int64_t now = now_ns();
  if (phase_ != Phase::other) {
    record_.time.phase_ns[static_cast<std::size_t>(phase_)] += now - phase_start_ns_;
  }
  phase_ = phase;
  phase_start_ns_ = now;
}

std::uint8_t& RowWriter::touched(std::size_t row, std::size_t column) {
  return touched_[(row - first_row_) * columns_.size() + column];
}

}  // namespace detail

namespace {

std::size_t column_of_dtype(const detail::RowWriter& writer, std::string_view name, DType dtype) {
  const std::size_t column = writer.column_of(name);
  const DType actual = writer.field(column).dtype;
  if (actual != dtype) detail::throw_wrong_dtype(name, actual, dtype);
  return column;
}

}  // namespace

std::span<std::byte> Sample::bytes(std::string_view name) {
  return writer_->open(row_, writer_->column_of(name), false);
}

std::span<std::byte> Sample::bytes(std::string_view name, std::size_t length) {
  return writer_->resize(row_, writer_->column_of(name), length);
}

std::span<std::byte> Sample::typed(std::string_view name, DType dtype) {
  return writer_->open(row_, column_of_dtype(*writer_, name, dtype), true);
}

std::span<std::byte> Sample::typed(std::string_view name, DType dtype, std::size_t length) {
  const auto elements = writer_->resize(row_, column_of_dtype(*writer_, name, dtype), length);
  std::fill(elements.begin(), elements.end(), std::byte{0});
  return elements;
}

void Sample::begin(Phase phase) noexcept { writer_->begin_phase(phase); }

}  // namespace pinfeed
