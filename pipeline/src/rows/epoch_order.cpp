#include "rows/epoch_order.hpp"

#include <fmt/core.h>

#include <algorithm>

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
  const std::vector<Stretch>& stretches = order_.stretches;
  if (has_stretches() && (stretches.front().end == 0 || stretches.back().end != size() ||
                          std::ranges::adjacent_find(stretches, std::greater_equal(),
                                                     &Stretch::end) != stretches.end())) {
    throw Error(fmt::format(
        "the ends of the sampler's stretches must rise from above 0 to the size of its order, {}.",
        size()));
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

std::vector<Stretch>::const_iterator EpochOrder::stretch_at(std::size_t position) const {
  return std::ranges::upper_bound(order_.stretches, position, {}, &Stretch::end);
}

std::size_t EpochOrder::begin_of(std::vector<Stretch>::const_iterator stretch) const {
  return stretch == order_.stretches.begin() ? 0 : stretch[-1].end;
}

std::size_t EpochOrder::end_of_stretch(std::size_t position) const {
  const auto stretch = stretch_at(position);
  return stretch == order_.stretches.end() ? size() : stretch->end;
}

void EpochOrder::look_up(std::size_t first, std::size_t stride, std::span<std::int64_t> indices,
                         std::size_t end) const {
  const std::lock_guard lock(mutex_);
  end = std::min(end, size());
  const std::size_t begin = begin_of(stretch_at(end - 1));
  std::size_t position = first;
  for (std::int64_t& entry : indices) {
    const std::size_t index =
        order_.index_at(position < end ? position : begin + (position - begin) % (end - begin));
    if (index >= dataset_size_) {
      throw Error(fmt::format(
          "the sampler gave the index {} at position {}, but the data set has {} samples.", index,
          position, dataset_size_));
    }
    entry = static_cast<std::int64_t>(index);
    position += stride;
  }
}

std::int64_t EpochOrder::substitute(std::size_t position, std::size_t attempt,
                                    std::size_t end) const {
  // After so many, the group seems to have no good sample.
  constexpr std::size_t kAttemptsInGroup = 100;
  Rng rng = epoch_rng(seed_, epoch_, Draws::substitute).fork(position).fork(attempt);
  std::size_t chosen = rng.below(size());
  if (has_stretches() && attempt <= kAttemptsInGroup) {
    const std::size_t group = stretch_at(end - 1)->group;
    // A stretch of the group is taken as often as it has samples among those seen so far.
    std::size_t seen = 0;
    for (auto stretch = order_.stretches.begin(); stretch != order_.stretches.end(); ++stretch) {
      if (stretch->group != group) continue;
      const std::size_t length = stretch->end - begin_of(stretch);
      if (const std::size_t draw = rng.below(seen += length); draw < length)
        chosen = begin_of(stretch) + draw;
    }
  }
  std::int64_t index = 0;
  look_up(chosen, 1, {&index, 1});
  return index;
}

}  // namespace pinfeed::detail
