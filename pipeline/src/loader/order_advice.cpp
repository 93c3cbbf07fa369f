#include "loader/order_advice.hpp"

#include <algorithm>

#include <pinfeed/detail/messages.hpp>

namespace pinfeed::detail {
namespace {

void advise_on_lanes(std::size_t lanes, std::size_t world_size) {
  constexpr std::size_t kFewestBlocks = 16;
  const std::size_t better =
      world_size * std::max(kFewestBlocks, (lanes + world_size - 1) / world_size);
  if (lanes % world_size != 0) {
    report(LogLevel::warning,
           "the block shuffle's {} lanes do not divide among {} ranks, so several ranks read each "
           "block, a sample at a time. Set lanes to {}.",
           lanes, world_size, better);
  } else if (lanes < better) {
    report(LogLevel::warning,
           "with {} lanes on {} rank(s), a batch of the block shuffle draws on only {} block(s) at "
           "a time. If the data is sorted by class, that harms batch norm and mixup. Set lanes to "
           "{}.",
           lanes, world_size, lanes / world_size, better);
  }
}

/// Of some samples that are spread over a remote data set.
struct StorageSurvey {
  /// Those that are a part of a larger object, and those of them that the next sample lies beside.
  std::size_t parts = 0;
  std::size_t with_neighbour = 0;
};

StorageSurvey survey_storage(const AnyDataset& dataset) {
  constexpr std::size_t kTries = 32;
  constexpr std::uint64_t kNearBytes = std::uint64_t{256} << 10;
  StorageSurvey survey;
  Rng rng;
  for (std::size_t i = 0; i < kTries && dataset.size() > 1; ++i) {
    const std::size_t index = rng.below(dataset.size() - 1);
    ByteRanges own;
    ByteRanges next;
    dataset.locate(index, own);
    dataset.locate(index + 1, next);
    if (own.empty() || next.empty()) continue;
    const auto& [object, offset, size_bytes] = own.front();
    if (object->size_bytes == storage::kUnknownSize || size_bytes == object->size_bytes) continue;
    ++survey.parts;
    if (next.front().object == object && next.front().offset > offset &&
        next.front().offset - offset <= size_bytes + kNearBytes) {
      ++survey.with_neighbour;
    }
  }
  return survey;
}

}  // namespace

void advise_on_order(const Sampler& sampler, const AnyDataset& dataset, std::size_t world_size) {
  const std::size_t lanes = sampler.block_layout().lanes;
  if (lanes > 0) advise_on_lanes(lanes, world_size);
  if (!dataset.is_remote() || sampler.name() == "sequential") return;
  const StorageSurvey survey = survey_storage(dataset);
  if (survey.parts > 0 && lanes == 0) {
    log(LogLevel::info,
        "this order costs a request for each sample that the disk cache lacks. "
        "block_shuffled_sampler() (--block-shuffle) fetches many samples with each.");
  } else if (3 * survey.with_neighbour < 2 * survey.parts) {
    log(LogLevel::info,
        "neighbouring samples of this data set are not neighbours in storage, as after "
        "random_split, so the block shuffle saves few requests. Split by shards, or with a subset "
        "of sorted indices.");
  }
}

}  // namespace pinfeed::detail
