#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace pinfeed::detail {

struct RingControl;
class SharedSpace;

enum class Backing {
  /// /dev/shm, or after one warning a memfd.
  shm_or_memfd,
  shm_only,
  /// For workers in this process, which need no /dev/shm.
  memfd,
};

struct RingOptions {
  std::size_t slots = 1;
  /// More slots, which have no memory before add_slots(). Not with Backing::shm_only.
  std::size_t spare_slots = 0;
  /// Each slot has a part of fixed size, and an arena that grows and shrinks.
  std::size_t fixed_bytes = 0;
  std::size_t arena_bytes = 0;
  /// Whether the arena is expected to outgrow that, for the advice on /dev/shm.
  bool grows = false;
  /// Whether arenas are rebuilt with room to spare, for requests whose size varies.
  bool has_headroom = true;
  int workers = 1;
  Backing backing = Backing::memfd;
  /// The NUMA node to take pages from where possible, or -1.
  int numa_node = -1;
  /// Called for each new mapping. The result is dropped just before the memory is.
  std::function<std::shared_ptr<void>(std::span<std::byte>)> on_map = nullptr;
};

/// Bytes in a slot, in a form that the slot itself can hold: it means the same in every process.
struct SlotRef {
  std::uint64_t offset = 0;
  std::uint64_t size_bytes = 0;
  /// Otherwise they are in the arena.
  bool in_fixed_part = false;
};

/// Bytes in an arena, as this process has them mapped.
struct ArenaBlock {
  std::uint64_t offset = 0;
  std::span<std::byte> bytes;
};

/// A slot's memory as the parent sees it. It stays mapped while a copy of this lives.
struct SlotMemory {
  std::span<std::byte> fixed;
  /// The parts of the arena that are in use, in order.
  std::vector<ArenaBlock> arena;
  std::vector<std::shared_ptr<void>> owners;

  std::size_t arena_used_bytes() const noexcept;
  /// These throw WorkerError if the bytes are not in the slot.
  std::span<std::byte> at(const SlotRef& ref) const;
  std::string_view text_at(const SlotRef& ref) const;
};

/// Slots of shared memory, each holding one request that workers share in runs. This is the
/// parent's side, and thread-safe. A slot goes: recycle, write the request, open, is_idle, read the
/// result.
class Ring {
 public:
  static constexpr std::size_t kMaxRuns = 256;
  static constexpr std::size_t kArenaAlignment = 64;
  static constexpr std::size_t aligned(std::size_t bytes) noexcept {
    return (bytes + kArenaAlignment - 1) & ~(kArenaAlignment - 1);
  }

  /// Reserves every page now. Throws SharedMemoryError if they cannot be had.
  explicit Ring(RingOptions options);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  /// With the spare ones.
  std::size_t slot_count() const noexcept;
  /// Those that have memory, which come first.
  std::size_t usable_slots() const noexcept;
  /// Makes spare slots usable, with arenas for what recent requests used. Throws SharedMemoryError.
  void add_slots(std::size_t count);
  std::size_t reserved_bytes() const noexcept;

  /// Empties an idle slot, and fits its arena to what recent requests used.
  void recycle(std::size_t slot);
  SlotMemory memory(std::size_t slot) const;
  /// Arena space for the request's description, before open().
  ArenaBlock allocate(std::size_t slot, std::size_t size_bytes);

  /// Offers `run_count` runs to every worker, or to `only_worker` if that is not -1.
  void open(std::size_t slot, std::size_t run_count, int only_worker);
  /// Offers some runs of an idle slot again, ahead of the requests opened since.
  void reopen(std::size_t slot, std::span<const std::size_t> runs);
  /// Withdraws the runs that nobody has claimed, and asks the others to stop.
  void abandon(std::size_t slot);
  /// As abandon(), and keeps `error` until the slot is recycled.
  void fail(std::size_t slot, std::exception_ptr error);

  /// Whether no run is open or claimed.
  bool is_idle(std::size_t slot) const noexcept;
  std::exception_ptr error(std::size_t slot) const;

  /// To wait for a slot to become idle or fail: read changes(), test, then wait_for_change().
  std::uint32_t changes() const noexcept;
  void wait_for_change(std::uint32_t seen, std::optional<std::chrono::nanoseconds> limit) noexcept;
  void announce_change() noexcept;

  /// Workers from `count` up take no more runs.
  void set_active_workers(int count) noexcept;

  // For the pools.

  /// Adds the extents that workers have asked for. A slot whose arena cannot grow fails.
  void grow_arenas() noexcept;
  void stop_workers() noexcept;
  /// Once the stopped workers are gone: drops their claims, so that a new pool can start.
  void forget_workers() noexcept;
  RingControl& control() const noexcept;
  const SharedSpace& space() const noexcept;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pinfeed::detail
