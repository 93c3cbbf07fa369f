#include "rows/epoch_order.hpp"

#include <fmt/core.h>

#include <pinfeed/error.hpp>

#include "rows/slot_layout.hpp"

namespace pinfeed::detail {

EpochOrder::EpochOrder(Sampler& sampler, std::size_t dataset_size, std::uint64_t seed,
                       std::int64_t epoch, std::size_t global_batch_size)
    : dataset_size_(dataset_size),
      seed_(seed),
      epoch_(epoch),
      global_batch_size_(global_batch_size),
      sampler_state_(sampler.save()),
      order_(sampler.order(
          {dataset_size, epoch, epoch_rng(seed, epoch, Draws::order), global_batch_size})) {
  if (order_.size > 0 && !order_.index_at) {
    throw Error("the sampler returned an Order without index_at. Set it.");
  }
}

EpochOrder::EpochOrder(std::vector<std::size_t> indices, std::size_t first,
                       std::size_t dataset_size, std::uint64_t seed, std::int64_t epoch,
                       std::size_t global_batch_size)
    : dataset_size_(dataset_size),
      seed_(seed),
      epoch_(epoch),
      global_batch_size_(global_batch_size),
      is_given_(true) {
  order_.size = first + indices.size();
  // Only padding and substitutes come from before `first`.
  order_.index_at = [first, indices = std::move(indices)](std::size_t position) {
    return indices[position < first ? position % indices.size() : position - first];
  };
}

void EpochOrder::look_up(std::size_t first, std::size_t stride,
                         std::span<std::int64_t> indices) const {
  const std::lock_guard lock(mutex_);
  std::size_t position = first;
  for (std::int64_t& entry : indices) {
    const std::size_t index = order_.index_at(position < size() ? position : position % size());
    if (index >= dataset_size_) {
      throw Error(fmt::format(
          "the sampler gave the index {} at position {}, but the data set has {} samples.", index,
          position, dataset_size_));
    }
    entry = static_cast<std::int64_t>(index);
    position += stride;
  }
}

std::int64_t EpochOrder::substitute(std::size_t position, std::size_t attempt) const {
  Rng rng = epoch_rng(seed_, epoch_, Draws::substitute).fork(position).fork(attempt);
  std::int64_t index = 0;
  look_up(rng.below(size()), 1, {&index, 1});
  return index;
}

}  // namespace pinfeed::detail
