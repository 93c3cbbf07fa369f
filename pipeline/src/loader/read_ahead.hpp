#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include <pinfeed/dataset.hpp>
#include <pinfeed/detail/read_window.hpp>
#include <pinfeed/stats.hpp>

#include "loader/cursor.hpp"

namespace pinfeed::detail {

/// Tells a window of reads which bytes the coming batches need. Remote data always has a window.
/// Local data has one only while its reads are slow, and otherwise pays nothing.
class ReadAhead {
 public:
  /// Gives the order that is expected after `order`, or null.
  using NextOrder = std::function<std::shared_ptr<const EpochOrder>(const EpochOrder& order)>;

  /// Make it before the workers are forked. `batches` is the most that are requested at once.
  ReadAhead(const AnyDataset& dataset, const Shard& shard, BlockLayout layout, std::size_t batches,
            NextOrder next_order);

  /// For a sampler whose lanes come from a loaded state.
  void set_layout(BlockLayout layout);

  bool is_remote() const noexcept { return options_.has_remote_ranges; }
  /// Null for local data.
  std::shared_ptr<storage::RangeTable> table() const;

  /// For the batch at `place`, which is requested after `outstanding` others that are not
  /// delivered.
  storage::RangeIds request(const AnyDataset& dataset, const Cursor& place,
                            std::size_t outstanding);
  /// The oldest of them has been delivered, and its workers spent this long reading.
  void deliver(std::size_t rows, std::int64_t read_ns);

  void add_to(LoaderStats& stats) const;

 private:
  void restart(std::size_t outstanding);
  void announce_batch(const AnyDataset& dataset);

  Shard shard_;
  storage::WindowOptions options_;
  NextOrder next_order_;
  std::unique_ptr<storage::ReadWindow> window_;
  /// The window's groups: how many are requested, and where those after them start.
  std::size_t requested_ = 0;
  std::deque<Cursor> announced_;
  Cursor next_;

  /// For local data: slow batches in a row, and how many of them open a window.
  std::size_t slow_batches_ = 0;
  std::size_t patience_ = 2;
  bool has_ranges_ = false;
  bool has_warned_ = false;
};

}  // namespace pinfeed::detail
