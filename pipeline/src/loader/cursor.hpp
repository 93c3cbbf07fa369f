#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

#include "loader/shard.hpp"
#include "rows/epoch_order.hpp"

namespace pinfeed::detail {

/// A place in an epoch: the positions of its order that all ranks together have used up.
struct Cursor {
  std::shared_ptr<const EpochOrder> order;
  std::size_t position = 0;

  std::size_t remaining() const { return order->size() - position; }
  void advance(const Shard& shard) { position += std::min(shard.global_batch_size(), remaining()); }

  friend bool operator==(const Cursor&, const Cursor&) = default;
};

}  // namespace pinfeed::detail
