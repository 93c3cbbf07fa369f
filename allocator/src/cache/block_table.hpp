#pragma once

#include <bit>
#include <utility>

#include "cache/block.hpp"

namespace pinfeed::detail {

/// The live blocks by address: open addressing with linear probing, at most half full.
/// std::unordered_map would call the host's allocator twice for each block.
class BlockTable {
 public:
  /// After this, one insert cannot throw.
  void make_room() {
    if (count_ > mask_ / 2) [[unlikely]] {
      grow();
    }
  }

  void insert(Block* block) noexcept {
    slots_[position_of(block->address)] = {block->address, block};
    ++count_;
  }

  Block* find(Address address) const noexcept { return slots_[position_of(address)].block; }

  /// Null if there is no such block.
  Block* remove(Address address) noexcept {
    std::size_t hole = position_of(address);
    Block* const block = slots_[hole].block;
    if (block == nullptr) return nullptr;
    // Later entries close the gap, unless that would put them before their home.
    for (std::size_t at = (hole + 1) & mask_; slots_[at].address != 0; at = (at + 1) & mask_) {
      if (((at - home_of(slots_[at].address)) & mask_) < ((at - hole) & mask_)) continue;
      slots_[hole] = slots_[at];
      hole = at;
    }
    slots_[hole] = {};
    --count_;
    return block;
  }

  std::size_t size() const noexcept { return count_; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (const Slot& slot : slots_) {
      if (slot.block != nullptr) visit(*slot.block);
    }
  }

 private:
  struct Slot {
    Address address = 0;
    Block* block = nullptr;
  };

  std::size_t home_of(Address address) const noexcept {
    return (address / kBlockStep * 0x9e3779b97f4a7c15U) >> shift_;
  }

  /// Where `address` is, or the empty slot where it would go.
  std::size_t position_of(Address address) const noexcept {
    std::size_t at = home_of(address);
    while (slots_[at].address != address && slots_[at].address != 0) at = (at + 1) & mask_;
    return at;
  }

  [[gnu::noinline]] void grow() {
    const HugePageVector<Slot> old = std::exchange(slots_, HugePageVector<Slot>(slots_.size() * 2));
    mask_ = slots_.size() - 1;
    shift_ = std::countl_zero(mask_);
    for (const Slot& slot : old) {
      if (slot.block != nullptr) slots_[position_of(slot.address)] = slot;
    }
  }

  // Roomy for the few thousand blocks of a training step, so that probes are rare.
  HugePageVector<Slot> slots_ = HugePageVector<Slot>(16384);
  std::size_t mask_ = slots_.size() - 1;
  int shift_ = std::countl_zero(mask_);
  std::size_t count_ = 0;
};

}  // namespace pinfeed::detail
