#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <pinfeed/detail/ring.hpp>

#include "futex.hpp"
#include "shared_space.hpp"

// The words that the parent and its workers share. There is no lock among them, so a worker may
// be killed between any two instructions.

namespace pinfeed::detail {

/// A run's word names its owner, so that a dead worker's run can be found.
namespace run_word {
inline constexpr std::uint32_t kClosed = 0;
inline constexpr std::uint32_t kOpen = 1;
constexpr std::uint32_t open_for(int worker) {
  return worker < 0 ? kOpen : 0x4000'0000U | static_cast<std::uint32_t>(worker);
}
constexpr std::uint32_t claimed_by(int worker) {
  return 0x8000'0000U | static_cast<std::uint32_t>(worker);
}
constexpr bool is_claimed(std::uint32_t word) { return (word & 0x8000'0000U) != 0; }
constexpr int owner(std::uint32_t word) { return static_cast<int>(word & 0xffff); }
}  // namespace run_word

/// Each extent adds at least half, so this many reach any size.
inline constexpr std::size_t kMaxExtents = 48;

struct alignas(64) SlotControl {
  /// Workers serve the lowest number first.
  std::atomic<std::uint64_t> request_number{0};
  std::atomic<std::uint32_t> run_count{0};
  std::atomic<int> only_worker{-1};
  std::atomic<bool> abandoned{false};

  FileRange fixed;
  /// The arena is these extents end to end. An entry is written before the count includes it.
  std::array<FileRange, kMaxExtents> extents;
  std::atomic<std::uint32_t> extent_count{0};

  /// A worker's request for one more extent.
  std::atomic<std::uint32_t> wanted_extents{0};
  std::atomic<std::uint64_t> wanted_bytes{0};
  std::atomic<std::uint64_t> expected_total_bytes{0};

  alignas(64) std::atomic<std::uint64_t> arena_used{0};
  std::atomic<std::uint32_t> arena_blocks{0};
  std::atomic<std::uint64_t> largest_block_bytes{0};
  alignas(64) std::array<std::atomic<std::uint32_t>, Ring::kMaxRuns> runs{};

  std::span<std::atomic<std::uint32_t>> active_runs() { return {runs.data(), run_count.load()}; }

  bool is_idle() {
    for (const auto& word : active_runs()) {
      if (word.load() != run_word::kClosed) return false;
    }
    return true;
  }

  /// The extent that holds this offset of the arena, and the offset in that extent.
  std::pair<std::uint32_t, std::uint64_t> locate(std::uint64_t offset) const {
    std::uint32_t extent = 0;
    while (extent + 1 < extent_count && offset >= extents[extent].size_bytes)
      offset -= extents[extent++].size_bytes;
    return {extent, offset};
  }

  /// Takes a block from the first `extents_known` extents, if one has room. No block spans two.
  std::optional<std::uint64_t> try_allocate(std::size_t size_bytes, std::uint32_t extents_known) {
    const std::size_t padded = Ring::aligned(size_bytes);
    std::uint64_t start = 0;
    for (std::uint32_t i = 0; i < extents_known; start += extents[i++].size_bytes) {
      const std::uint64_t end = start + extents[i].size_bytes;
      for (std::uint64_t used = arena_used; std::max(used, start) + padded <= end;) {
        const std::uint64_t offset = std::max(used, start);
        if (arena_used.compare_exchange_weak(used, offset + padded)) return offset;
      }
    }
    return std::nullopt;
  }
};

struct alignas(64) WorkerControl {
  /// Set by a spawned process, before it starts the job.
  std::atomic<bool> has_joined{false};
  std::atomic<bool> started{false};
  /// What the job said it is working on, or -1.
  std::atomic<std::int64_t> item{-1};
  std::atomic<std::uint64_t> finished_runs{0};
  /// Why Job::start threw. The text is written before the flag.
  std::atomic<bool> failed{false};
  std::array<char, 8000> failure{};
};

struct alignas(64) RingHeader {
  std::size_t slot_count = 0;
  std::size_t worker_count = 0;
  /// Workers sleep on these: for a run, for being among the active, and for an arena to grow.
  SharedSignal work;
  SharedSignal activity;
  SharedSignal room;
  /// The parent's threads sleep on this one.
  SharedSignal change;
  std::atomic<int> active_workers{0};
  std::atomic<bool> stopping{false};
};

/// The header, the slots and the workers lie end to end in one file.
struct RingControl {
  static RingControl at(std::byte* memory) {
    auto* header = reinterpret_cast<RingHeader*>(memory);
    auto* slots = reinterpret_cast<SlotControl*>(header + 1);
    auto* workers = reinterpret_cast<WorkerControl*>(slots + header->slot_count);
    return {header, {slots, header->slot_count}, {workers, header->worker_count}};
  }

  RingHeader* header = nullptr;
  std::span<SlotControl> slots;
  std::span<WorkerControl> workers;
  /// Of that file, in the parent.
  int descriptor = -1;
};

}  // namespace pinfeed::detail
