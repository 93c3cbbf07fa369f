#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include <pinfeed/detail/read_scope.hpp>
#include <pinfeed/detail/ring.hpp>
#include <pinfeed/rng.hpp>
#include <pinfeed/schema.hpp>

#include "engine/request.hpp"

// How a batch of rows lies in the fixed part of a slot.

namespace pinfeed::detail {

/// Where a row of a variable-length field is in the arena.
struct VariableRow {
  std::uint64_t offset = 0;
  /// Along the field's first dimension.
  std::uint64_t length = 0;
  /// In place of the offset, for a row that is in a PinnedRegion.
  const std::byte* lent = nullptr;
};

enum class RowState : std::uint8_t {
  wanted,
  done,
  /// The sample could not be loaded. Another may take its place.
  failed,
  /// The program is at fault, so another sample would fare no better.
  broken,
  /// Its server is at fault.
  unreachable,
};

struct RunRecord {
  RunTime time;
  /// Set while a worker is in the run, so the next one knows that the first has died there.
  bool entered = false;
  /// Set by a worker that has looked up the run's samples.
  bool has_indices = false;
};

/// What a stream's reader needs to find its place, and what it reports back.
struct StreamCursor {
  std::uint64_t part = 0;
  std::uint64_t part_count = 0;
  /// The samples of this part before this batch.
  std::uint64_t samples_before = 0;
  /// A place at or before that, as the reader saved it.
  std::uint64_t saved_at = 0;
  SlotRef saved;
  SlotRef saved_after;
  /// Set once the batch has been read, and only its rejected rows are left to repair.
  bool is_repair = false;
};

struct RequestHeader {
  std::uint64_t rows = 0;
  std::uint64_t rows_per_run = 0;
  std::int64_t epoch = 0;
  std::uint64_t seed = 0;
  /// Row r has the place first_position + r * position_stride in the epoch's order.
  std::uint64_t first_position = 0;
  std::uint64_t position_stride = 1;
  /// Under which the loader's window holds the batch's remote bytes.
  storage::RangeIds range_ids{};
  /// Where a worker on the calling thread leaves the first exception itself, or null.
  std::exception_ptr* original_error = nullptr;
  StreamCursor stream{};
};

/// The kinds of draws. These numbers are part of the resume format.
enum class Draws : std::uint64_t { order, sample, stage, substitute };

inline Rng epoch_rng(std::uint64_t seed, std::int64_t epoch, Draws draws) {
  return Rng(seed).fork(static_cast<std::uint64_t>(epoch)).fork(static_cast<std::uint64_t>(draws));
}

/// The typed arrays of one slot, each with an entry for every row that a batch can have.
struct SlotRecords {
  RequestHeader& header;
  std::span<RunRecord> runs;
  std::span<RowState> states;
  std::span<Offload> offloads;
  /// The device stage that last rejected the row, counted from 1.
  std::span<std::size_t> rejected_by;
  std::span<SlotRef> errors;
  std::span<std::int64_t> indices;
  std::span<bool> valid;
};

class SlotLayout {
 public:
  struct Column {
    Field field;
    std::size_t unit_bytes;
    /// Of the rows or, for a variable length, of their VariableRows.
    std::size_t offset;
    /// Of a fixed-size field's LentRows, or zero if it has none.
    std::size_t lent_offset;
  };

  SlotLayout(const Schema& schema, std::size_t batch_size, bool lends_fixed_fields = false);

  std::size_t batch_size() const noexcept { return batch_size_; }
  std::size_t fixed_bytes() const noexcept { return fixed_bytes_; }
  bool has_variable_fields() const noexcept;
  std::span<const Column> columns() const noexcept { return columns_; }

  SlotRecords records(std::span<std::byte> fixed) const noexcept;
  std::span<VariableRow> variable_rows(std::span<std::byte> fixed,
                                       const Column& column) const noexcept;
  std::span<LentRow> lent_rows(std::span<std::byte> fixed, const Column& column) const noexcept;

  /// The header's rows of every field, and of `index`. Takes the times of `runs` runs with it.
  SlotContents contents(const SlotMemory& memory, std::size_t runs, bool with_valid_field) const;

 private:
  std::size_t take(std::size_t count, std::size_t each_bytes);

  std::size_t batch_size_;
  std::size_t fixed_bytes_ = sizeof(RequestHeader);
  std::size_t runs_;
  std::size_t states_;
  std::size_t offloads_;
  std::size_t rejected_by_;
  std::size_t errors_;
  std::size_t indices_;
  std::size_t valid_;
  std::vector<Column> columns_;
};

}  // namespace pinfeed::detail
