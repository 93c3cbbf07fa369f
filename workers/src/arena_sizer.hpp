#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <optional>
#include <vector>

namespace pinfeed::detail {

/// Chooses arena sizes from what recent requests used. Growing and shrinking cost a mapping and a
/// registration, so the band between the two is wide, and a steady epoch does neither.
class ArenaSizer {
 public:
  explicit ArenaSizer(std::size_t smallest_bytes, bool has_headroom = true)
      : smallest_bytes_(smallest_bytes), has_headroom_(has_headroom) {}

  void note_use(std::size_t used_bytes) {
    recent_.push_back(used_bytes);
    if (recent_.size() > kHistory) recent_.pop_front();
  }

  /// The size to give an empty arena, if it does not suit.
  std::optional<std::size_t> refit(std::size_t capacity_bytes) const {
    if (recent_.size() < kShortestHistory) return std::nullopt;
    const std::size_t usual = usual_bytes();
    const bool too_small = has_headroom_ && capacity_bytes < usual + usual / 8;
    const bool too_large = capacity_bytes > 3 * usual + smallest_bytes_ + kSlackBytes;
    if (!too_small && !too_large) return std::nullopt;
    return std::max(smallest_bytes_, usual + usual / 2);
  }

  std::size_t size_for_new_slot() const {
    if (recent_.empty()) return smallest_bytes_;
    const std::size_t usual = usual_bytes();
    // Small requests vary more, and so get more room to spare.
    return usual + usual / 2 + std::min(usual / 2, kSlackBytes / 2);
  }

  /// The size of the next extent, for a block of `block_bytes` in a request that looks like needing
  /// `expected_bytes` in all. That guess rests on few samples at first, hence the ceiling.
  static std::size_t growth(std::size_t capacity_bytes, std::size_t block_bytes,
                            std::size_t expected_bytes) {
    const std::size_t goal = expected_bytes + expected_bytes / 2;
    const std::size_t spare = goal - std::min(goal, capacity_bytes + block_bytes);
    return std::max(capacity_bytes / 2, block_bytes + std::min(spare, 5 * capacity_bytes));
  }

  /// As growth(), for a block that a worker waits for. A large block needs an extent of its own,
  /// and reserving one holds up every worker. So once such blocks differ in size, as those of
  /// padded images do, an extent is made to hold a larger one than any so far.
  std::size_t growth_for_worker(std::size_t capacity_bytes, std::size_t block_bytes,
                                std::size_t expected_bytes) {
    const std::size_t plain_bytes = growth(capacity_bytes, block_bytes, expected_bytes);
    if (has_headroom_ || block_bytes < std::max(capacity_bytes, largest_block_bytes_) / 2)
      return plain_bytes;
    blocks_differ_ |= largest_block_bytes_ != 0 && block_bytes != largest_block_bytes_ &&
                      block_bytes < 2 * largest_block_bytes_;
    largest_block_bytes_ = std::max(largest_block_bytes_, block_bytes);
    return std::max(plain_bytes,
                    blocks_differ_ ? largest_block_bytes_ + largest_block_bytes_ / 3 : 0);
  }

 private:
  static constexpr std::size_t kHistory = 16;
  static constexpr std::size_t kShortestHistory = 2;
  static constexpr std::size_t kSlackBytes = std::size_t{1} << 20;

  /// The upper quartile, which one outlier does not move.
  std::size_t usual_bytes() const {
    std::vector<std::size_t> sorted(recent_.begin(), recent_.end());
    std::sort(sorted.begin(), sorted.end());
    return sorted[(sorted.size() - 1) * 3 / 4];
  }

  std::size_t smallest_bytes_;
  bool has_headroom_;
  std::size_t largest_block_bytes_ = 0;
  bool blocks_differ_ = false;
  std::deque<std::size_t> recent_;
};

}  // namespace pinfeed::detail
