#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "cache/block.hpp"

namespace pinfeed::detail {

/// Free blocks in bins by size, with a two-level bitmap of the bins in use, so that no operation
/// depends on how many blocks there are. Each power of two has 128 bins, so each size below 128 KiB
/// has its own.
class FreeList {
 public:
  static constexpr std::size_t kWholeBin = ~std::size_t{0};

  void insert(Block* block) noexcept {
    const std::size_t bin = bin_of(block->bytes);
    Block* const head = heads_[bin];
    block->links = {nullptr, head};
    block->bin = static_cast<std::uint32_t>(bin);
    if (head != nullptr) head->links.previous = block;
    heads_[bin] = block;
    used_bins_[bin / 64] |= bit(bin % 64);
    used_words_ |= bit(bin / 64);
  }

  void remove(Block* block) noexcept {
    const auto [previous, next] = block->links;
    if (next != nullptr) next->links.previous = previous;
    if (previous != nullptr) {
      previous->links.next = next;
      return;
    }
    const std::size_t bin = block->bin;
    heads_[bin] = next;
    const std::uint64_t word = used_bins_[bin / 64] ^= std::uint64_t{next == nullptr} << (bin % 64);
    used_words_ ^= std::uint64_t{word == 0} << (bin / 64);
  }

  /// The smallest block of at least `bytes`, and of those the latest freed. It looks at no more
  /// than `scan` blocks of a bin, and so may pass over one that is under 1% smaller.
  Block* best_fit(std::size_t bytes, std::size_t scan) const noexcept {
    for (std::size_t bin = first_used(bin_of(bytes)); bin < kBins; bin = first_used(bin + 1)) {
      if (bin < kExactBins) return heads_[bin];
      Block* best = nullptr;
      std::size_t left = scan;
      for (Block* block = heads_[bin]; block != nullptr && left-- > 0; block = block->links.next) {
        if (block->bytes == bytes) return block;
        if (block->bytes > bytes && (best == nullptr || block->bytes < best->bytes)) best = block;
      }
      if (best != nullptr) return best;
    }
    return nullptr;
  }

  /// Visits the blocks of at least 1 MiB, from the largest bin down.
  template <class Visit>
  void for_each_large(Visit visit) const {
    for (std::size_t bin = kBins; bin-- > bin_of(std::size_t{1} << 20);) {
      for (Block* block = heads_[bin]; block != nullptr; block = block->links.next) visit(block);
    }
  }

  /// The number of blocks, or kWholeBin if a link or a bit is wrong.
  std::size_t checked_count() const noexcept {
    std::size_t count = 0;
    for (std::size_t bin = 0; bin < kBins; ++bin) {
      if ((heads_[bin] != nullptr) != (first_used(bin) == bin)) return kWholeBin;
      const Block* previous = nullptr;
      for (const Block* block = heads_[bin]; block != nullptr; block = block->links.next, ++count) {
        if (block->state != BlockState::free || block->links.previous != previous ||
            bin_of(block->bytes) != bin || block->bin != bin)
          return kWholeBin;
        previous = block;
      }
    }
    return count;
  }

 private:
  static constexpr std::size_t kExactBins = 1024;
  static constexpr std::size_t kBins = 4096;

  static constexpr std::uint64_t bit(std::size_t index) { return std::uint64_t{1} << index; }

  /// The exponent and the first 7 mantissa bits of the size as a double. From 2 TiB on, the last.
  static std::size_t bin_of(std::size_t bytes) noexcept {
    const auto bits = [](std::size_t size) {
      return std::bit_cast<std::uint64_t>(static_cast<double>(static_cast<std::int64_t>(size))) >>
             45;
    };
    return std::min(bits(bytes) - bits(kBlockStep), kBins - 1);
  }

  /// The first bin in use from `bin` on, or kBins.
  std::size_t first_used(std::size_t bin) const noexcept {
    if (bin == kBins) return kBins;
    const std::uint64_t here = used_bins_[bin / 64] >> (bin % 64);
    if (here != 0) return bin + std::countr_zero(here);
    const std::uint64_t later = used_words_ & (~std::uint64_t{1} << (bin / 64));
    if (later == 0) return kBins;
    const std::size_t word = std::countr_zero(later);
    return word * 64 + std::countr_zero(used_bins_[word]);
  }

  std::uint64_t used_words_ = 0;
  std::array<std::uint64_t, kBins / 64> used_bins_{};
  std::array<Block*, kBins> heads_{};
};

}  // namespace pinfeed::detail
