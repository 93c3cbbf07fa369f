#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include <pinfeed/detail/block_shuffle.hpp>
#include <pinfeed/detail/parse.hpp>
#include <pinfeed/detail/permutation.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/sampler.hpp>

namespace pinfeed {
namespace {

/// A batch of 256 from so many lanes has about as many classes as one from a full shuffle.
constexpr std::size_t kUsualLanes = 256;
constexpr std::size_t kMostLanes = std::size_t{1} << 20;
constexpr std::size_t kMostBlockSamples = std::size_t{1} << 20;

/// Shuffles the blocks, joins them, and cuts the result into one stretch for each lane. A piece is
/// the part of a block that lies in one stretch, and is shuffled in itself. Position p is the next
/// sample of lane p mod lanes. These values are part of the resume format.
class BlockOrder {
 public:
  BlockOrder(std::size_t size, BlockLayout layout, const Rng& rng)
      : size_(size),
        block_(layout.block_samples),
        lanes_(layout.lanes),
        blocks_(size / block_, rng.fork(0)),
        short_start_(rng.fork(1).below(size / block_ + 1) * block_),
        piece_rng_(rng.fork(2)),
        pieces_(std::min(lanes_, size) * kPiecesKept) {}

  std::size_t operator()(std::size_t position) {
    const std::size_t lane = position % lanes_;
    const std::size_t place = lane_start(lane) + position / lanes_;
    const Block block = block_at(place);
    const std::size_t first = std::max(block.start, lane_start(lane));
    const std::size_t end = std::min(block.start + block.size, lane_start(lane + 1));
    auto& piece = pieces_[lane * kPiecesKept + first / block_ % kPiecesKept];
    if (!piece || piece->first != first) {
      piece.emplace(first, detail::Permutation(end - first, piece_rng_.fork(first)));
    }
    return block.first_index + (first - block.start) + piece->second(place - first);
  }

 private:
  /// Of each lane, since the loader looks at the order both ahead and where it is.
  static constexpr std::size_t kPiecesKept = 4;

  struct Block {
    std::size_t start;
    std::size_t size;
    std::size_t first_index;
  };

  std::size_t lane_start(std::size_t lane) const {
    return lane * (size_ / lanes_) + std::min(lane, size_ % lanes_);
  }

  Block block_at(std::size_t place) const {
    const std::size_t rest = size_ % block_;
    if (place >= short_start_ && place < short_start_ + rest) {
      return {short_start_, rest, size_ - rest};
    }
    const std::size_t shift = place < short_start_ ? 0 : rest;
    const std::size_t number = (place - shift) / block_;
    return {number * block_ + shift, block_, blocks_(number) * block_};
  }

  std::size_t size_;
  std::size_t block_;
  std::size_t lanes_;
  /// Of the whole blocks. The short one that ends the data set is put in at `short_start_`.
  detail::Permutation blocks_;
  std::size_t short_start_;
  Rng piece_rng_;
  /// Where a piece starts, and its order. They only save time.
  std::vector<std::optional<std::pair<std::size_t, detail::Permutation>>> pieces_;
};

class BlockShuffledSampler final : public Sampler {
 public:
  BlockShuffledSampler(BlockLayout layout, bool is_automatic)
      : layout_(layout), is_automatic_(is_automatic) {}

  static bool has_automatic_lanes(const Sampler* sampler) {
    const auto* own = dynamic_cast<const BlockShuffledSampler*>(sampler);
    return own != nullptr && own->is_automatic_;
  }

  Order order(const EpochInfo& epoch) override {
    return {epoch.dataset_size, BlockOrder(epoch.dataset_size, layout_, epoch.rng)};
  }
  std::string name() const override {
    return fmt::format("block-shuffled, block_samples={}, lanes={}", layout_.block_samples,
                       layout_.lanes);
  }
  bool is_stateless() const override { return true; }
  BlockLayout block_layout() const override { return layout_; }

 private:
  BlockLayout layout_;
  bool is_automatic_;
};

}  // namespace

std::shared_ptr<Sampler> block_shuffled_sampler(std::size_t block_samples,
                                                OrAutomatic<std::size_t> lanes) {
  const BlockLayout layout{block_samples, lanes.value_or(kUsualLanes)};
  if (block_samples < 1 || block_samples > kMostBlockSamples || layout.lanes < 1 ||
      layout.lanes > kMostLanes) {
    throw Error(fmt::format("block_samples is {} and lanes is {}. Each must be from 1 to {}.",
                            block_samples, layout.lanes, kMostLanes));
  }
  return std::make_shared<BlockShuffledSampler>(layout, lanes.is_automatic());
}

std::shared_ptr<Sampler> detail::with_chosen_lanes(std::shared_ptr<Sampler> sampler,
                                                   std::size_t dataset_size,
                                                   std::size_t world_size) {
  constexpr std::size_t kFewestForRank = 16;
  /// Every rank keeps a few pieces' orders for each lane of the job.
  constexpr std::size_t kEnoughForJob = 16384;
  /// A lane's ends cut blocks, and each cut costs a request.
  constexpr std::size_t kFewestBlocksInLane = 4;
  if (!BlockShuffledSampler::has_automatic_lanes(sampler.get())) return sampler;
  const std::size_t block_samples = sampler->block_layout().block_samples;
  const std::size_t most =
      std::min(kEnoughForJob, dataset_size / block_samples / kFewestBlocksInLane);
  const std::size_t fewest = std::max(kFewestForRank, (kUsualLanes + world_size - 1) / world_size);
  const std::size_t for_rank = std::clamp(most / world_size, fewest, kUsualLanes);
  return block_shuffled_sampler(block_samples, std::min(for_rank * world_size, kMostLanes));
}

std::shared_ptr<Sampler> detail::with_saved_lanes(std::shared_ptr<Sampler> sampler,
                                                  std::string_view saved_name) {
  if (!BlockShuffledSampler::has_automatic_lanes(sampler.get())) return sampler;
  const auto lanes = parse_number<std::size_t>(saved_name.substr(saved_name.rfind('=') + 1));
  return lanes ? block_shuffled_sampler(sampler->block_layout().block_samples, *lanes) : sampler;
}

}  // namespace pinfeed
