#pragma once

#include <algorithm>
#include <cstddef>

#include <pinfeed/options.hpp>

namespace pinfeed::detail {

/// One rank's share of an order. Ranks take its positions in turn, so after the same number of
/// batches they have used up one stretch from its start. That stretch's end is all that a resume
/// needs to know, whatever the world size then.
struct Shard {
  std::size_t rank = 0;
  std::size_t world_size = 1;
  std::size_t batch_size = 1;
  Uneven uneven = Uneven::pad;
  bool drop_last = false;

  static Shard of(const LoaderOptions& options) {
    return {static_cast<std::size_t>(options.rank.value_or(0)),
            static_cast<std::size_t>(options.world_size.value_or(1)), options.batch_size,
            options.uneven, options.drop_last};
  }

  /// This rank's share of the `remaining` positions.
  std::size_t samples(std::size_t remaining) const noexcept {
    const std::size_t extra = remaining % world_size;
    const bool gets_extra =
        uneven == Uneven::pad ? extra > 0 : uneven == Uneven::exact && rank < extra;
    return remaining / world_size + (gets_extra ? 1 : 0);
  }

  /// The rows of its next batch. Zero ends the epoch.
  std::size_t rows(std::size_t remaining) const noexcept {
    const std::size_t count = std::min(batch_size, samples(remaining));
    return drop_last && count < batch_size ? 0 : count;
  }

  std::size_t batches(std::size_t remaining) const noexcept {
    return (samples(remaining) + (drop_last ? 0 : batch_size - 1)) / batch_size;
  }

  std::size_t global_batch_size() const noexcept { return batch_size * world_size; }
};

}  // namespace pinfeed::detail
