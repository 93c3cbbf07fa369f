#pragma once

#include "decode/jpeg/kernels/walk.hpp"

namespace pinfeed::vision::detail::gpu {

/// Visits a walk that knows where it is. Enters the wanted blocks in the image's index, and checks
/// the restart markers and the scan's end.
class BlockIndexer {
 public:
  static constexpr bool kSkipsFlatMcus = false;

  PINFEED_HD BlockIndexer(const JpegWork& image, BlockEntry* index, std::uint32_t chunk,
                          const Summary& before)
      : index_(index),
        wanted_(image.mcus),
        origin_(chunk * kStreamBytes * 8),
        block_count_(image.header.block_count()),
        blocks_per_mcu_(image.header.blocks_per_mcu()),
        mcus_across_(image.header.mcus_across()),
        interval_(image.header.restart_interval),
        restarts_(before.restarts) {
    const int mcu = static_cast<int>(before.blocks / blocks_per_mcu_);
    x_ = mcu % mcus_across_;
    y_ = mcu / mcus_across_;
    until_restart_ = interval_ == 0 ? kNowhere : interval_ - mcu % interval_;
  }

  /// Whether any of the next `blocks` blocks, of which the first has `phase`, may be wanted.
  PINFEED_HD bool wants_any(std::uint32_t phase, std::uint32_t blocks) const {
    if (blocks == 0) return false;
    const int last = x_ + static_cast<int>((phase + blocks - 1) / blocks_per_mcu_);
    // The first wanted MCU from here on, counted like `last` from the start of this row.
    const int row = larger(x_ < wanted_.x + wanted_.width ? y_ : y_ + 1, wanted_.y);
    return row < wanted_.y + wanted_.height && (row - y_) * mcus_across_ + wanted_.x <= last;
  }

  PINFEED_HD void begin_block(const Walker& walker, std::uint32_t position) {
    const auto x = static_cast<std::uint32_t>(x_ - wanted_.x);
    const auto y = static_cast<std::uint32_t>(y_ - wanted_.y);
    const auto width = static_cast<std::uint32_t>(wanted_.width);
    if (x < width && y < static_cast<std::uint32_t>(wanted_.height)) {
      index_[(y * width + x) * blocks_per_mcu_ + walker.phase()] = {origin_ + position,
                                                                    walker.dc()};
    }
  }

  PINFEED_HD bool end_block(const Walker& walker) {
    if (walker.summary().blocks == block_count_) return false;
    if (walker.phase() != 0) return true;
    if (++x_ == mcus_across_) {
      x_ = 0;
      ++y_;
    }
    if (--until_restart_ == 0) {
      until_restart_ = interval_;
      if (walker.marker_number() != restarts_++ % 8) misplaced_marker_ = true;
    }
    if (walker.summary().restarts != restarts_) misplaced_marker_ = true;
    return true;
  }

  PINFEED_HD bool misplaced_marker() const { return misplaced_marker_; }

 private:
  BlockEntry* index_;
  Rect wanted_;
  std::uint32_t origin_;
  std::uint32_t block_count_;
  std::uint32_t blocks_per_mcu_;
  int mcus_across_;
  std::uint32_t interval_;
  /// The markers that should have come by now.
  std::uint32_t restarts_;
  std::uint32_t until_restart_ = 0;
  int x_ = 0;
  int y_ = 0;
  bool misplaced_marker_ = false;
};

}  // namespace pinfeed::vision::detail::gpu
