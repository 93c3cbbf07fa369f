#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include <pinfeed/detail/permutation.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/sampler.hpp>

namespace pinfeed {
namespace {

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
  explicit BlockShuffledSampler(BlockLayout layout) : layout_(layout) {}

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
};

}  // namespace

std::shared_ptr<Sampler> block_shuffled_sampler(std::size_t block_samples, std::size_t lanes) {
  constexpr std::size_t kMost = std::size_t{1} << 20;
  if (block_samples < 1 || block_samples > kMost || lanes < 1 || lanes > kMost) {
    throw Error(fmt::format("block_samples is {} and lanes is {}. Each must be from 1 to {}.",
                            block_samples, lanes, kMost));
  }
  return std::make_shared<BlockShuffledSampler>(BlockLayout{block_samples, lanes});
}

}  // namespace pinfeed
