#pragma once

#include "program/portable.hpp"

namespace pinfeed::vision::detail::gpu {

/// Where the pieces of one chunk began when it was last decoded. The scan kernel takes these for
/// guesses like any other, so stale or half-written ones cost time and never change a pixel.
struct SyncPoints {
  /// Zero while the slot is free.
  std::uint32_t tag;
  /// WalkStates, each counted from its piece's first bit, plus one. Zero until it is written.
  std::array<std::uint16_t, 126> starts;
};

/// A hash table that all batches in flight share. Nothing is ever removed: in a shuffled epoch, no
/// chunk is likelier to come again than one that is there already.
struct SyncPointTable {
  SyncPoints* slots = nullptr;
  std::uint32_t slot_count = 0;

  /// Takes a slot for a chunk that has none. Null if there is no room.
  PINFEED_HD SyncPoints* find(std::uint64_t file_key, std::uint32_t chunk) const {
    // With this many, 2% of the chunks find no slot by the time that the table is 80% full.
    constexpr int kProbes = 8;
    constexpr std::uint64_t kOddMultiplier = 0xD1342543DE82EF95;
    std::uint64_t hash = (file_key + chunk) * kOddMultiplier;
    const auto tag = static_cast<std::uint32_t>(hash >> 32 | 1);
    for (int probe = 0; probe < kProbes && slot_count != 0; ++probe) {
      hash = (hash ^ hash >> 29) * kOddMultiplier;
      SyncPoints& slot = slots[(hash >> 32) * slot_count >> 32];
      const std::uint32_t was = claim_if_zero(slot.tag, tag);
      if (was == 0 || was == tag) return &slot;
    }
    return nullptr;
  }
};

}  // namespace pinfeed::vision::detail::gpu
