#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <pinfeed/detail/job.hpp>
#include <pinfeed/sample.hpp>

#include "rows/slot_layout.hpp"

namespace pinfeed::detail {

/// A worker's pen for one run: it makes the Samples that data sets write to, and keeps the run's
/// time. Whatever a slot held before never shows through.
class RowWriter {
 public:
  RowWriter(const SlotLayout& layout, Run& run);
  RowWriter(const RowWriter&) = delete;
  RowWriter& operator=(const RowWriter&) = delete;
  ~RowWriter();

  const SlotRecords& records() const noexcept { return records_; }
  std::size_t first_row() const noexcept { return first_row_; }
  std::size_t end_row() const noexcept { return end_row_; }
  /// Whether a worker has died in this run.
  bool follows_a_death() const noexcept { return follows_a_death_; }
  std::int64_t nanoseconds_in(Phase phase) const noexcept;

  Sample begin_row(std::size_t row);
  /// A sample that is read only to get past it, at `position` of the order. It borrows row 0.
  Sample begin_dropped_row(std::uint64_t position);
  /// Finishes a rejected row with the repair function of the stage that rejected it.
  void repair_row(std::size_t row, std::span<const DeviceStage> stages);
  /// Zeroes the fields that were not asked for, and marks the row done.
  void finish_row(std::size_t row);
  /// Records the exception that is being handled. Rethrows RunAbandoned.
  RowState fail_row(std::size_t row);

  SlotRef write_text(std::string_view text);

  // For Sample.
  std::size_t column_of(std::string_view name) const;
  const Field& field(std::size_t column) const noexcept { return layout_.columns()[column].field; }
  /// `zeroed` applies the first time that a row's field is asked for.
  std::span<std::byte> open(std::size_t row, std::size_t column, bool zeroed);
  std::span<std::byte> resize(std::size_t row, std::size_t column, std::size_t length);
  /// See PinnedRegion::lend.
  bool refer(std::size_t row, std::size_t column, std::span<const std::byte> bytes, DType stored);
  void begin_phase(Phase phase) noexcept;

 private:
  Sample make_sample(std::size_t row, std::uint64_t position);
  std::uint8_t& touched(std::size_t row, std::size_t column);
  VariableRow& variable_row(std::size_t row, std::size_t column);

  const SlotLayout& layout_;
  std::span<const SlotLayout::Column> columns_;
  Run& run_;
  std::span<std::byte> fixed_;
  SlotRecords records_;
  RunRecord& record_;
  bool follows_a_death_;
  std::size_t first_row_;
  std::size_t end_row_;
  Rng sample_rng_;
  std::vector<std::uint8_t> touched_;
  std::size_t blocks_taken_ = 0;
  std::size_t rows_begun_ = 0;
  /// By column: the variable-length fields of a dropped row, which stay out of the arena.
  std::vector<std::vector<std::byte>> dropped_;
  /// By column, during a repair. The slot keeps the old rows until its end, in case of a death.
  std::vector<VariableRow> drafts_;
  std::int64_t start_ns_;
  std::int64_t phase_start_ns_ = 0;
  Phase phase_ = Phase::other;
};

}  // namespace pinfeed::detail
