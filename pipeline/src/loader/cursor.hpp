#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "loader/shard.hpp"
#include "rows/epoch_order.hpp"

namespace pinfeed::detail {

/// A place in an epoch: the positions of its order that all ranks together have used up.
struct Cursor {
  std::shared_ptr<const EpochOrder> order;
  std::size_t position = 0;

  /// The positions that the ranks take their next batches from.
  struct Range {
    std::size_t begin;
    std::size_t end;
  };

  /// The rest of the first stretch that has a batch for this rank, or else of the last one.
  Range next(const Shard& shard) const {
    Range range{position, order->end_of_stretch(position)};
    while (shard.rows(range.end - range.begin) == 0 && range.end < order->size())
      range = {range.end, order->end_of_stretch(range.end)};
    return range;
  }
  /// Of this rank's next batch. Zero ends the epoch.
  std::size_t rows(const Shard& shard) const {
    const auto [begin, end] = next(shard);
    return shard.rows(end - begin);
  }
  /// Whether every rank is through. Rank 0 never has fewer samples than another.
  bool ends_for_all(Shard shard) const {
    shard.rank = 0;
    return rows(shard) == 0;
  }
  /// The samples of this rank's next batch.
  std::vector<std::int64_t> indices(const Shard& shard) const {
    std::vector<std::int64_t> found(rows(shard));
    const auto [begin, end] = next(shard);
    order->look_up(begin + shard.rank, shard.world_size, found, end);
    return found;
  }

  /// Returns how many of this rank's batches it has passed, which is fewer at the epoch's end.
  std::size_t advance(const Shard& shard, std::size_t batches = 1) {
    std::size_t passed = 0;
    while (passed < batches && position < order->size()) {
      const std::size_t left = order->end_of_stretch(position) - position;
      const std::size_t taken = std::min(batches - passed, shard.batches(left));
      passed += taken;
      position += passed < batches ? left : std::min(left, taken * shard.global_batch_size());
    }
    return passed;
  }

  friend bool operator==(const Cursor&, const Cursor&) = default;
};

}  // namespace pinfeed::detail
