#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace pinfeed::storage {

class RangeTable;

/// Counters that may lie in memory which several processes share.
struct Traffic {
  std::atomic<std::uint64_t> requests{0};
  std::atomic<std::uint64_t> fetched_bytes{0};
  std::atomic<std::uint64_t> request_ns{0};
  std::atomic<std::uint64_t> cache_hits{0};
  std::atomic<std::uint64_t> cache_hit_bytes{0};
  /// How long readers stood still for remote bytes, and the ranges that a window had no room for.
  std::atomic<std::uint64_t> wait_ns{0};
  std::atomic<std::uint64_t> overflows{0};
};

/// Some consecutive entries of a RangeTable.
struct RangeIds {
  std::uint64_t first = 0;
  std::uint64_t end = 0;
};

/// While it lives, it applies to the remote reads of this thread.
class ReadScope {
 public:
  /// `check` is called about every 50 ms of waiting, and may throw to stop the read.
  explicit ReadScope(std::function<void()> check, Traffic* traffic = nullptr);
  /// Reads look among `ids` first, starting at `likely`.
  ReadScope(std::function<void()> check, RangeTable& table, RangeIds range_ids,
            std::uint64_t likely);
  ReadScope(const ReadScope&) = delete;
  ReadScope& operator=(const ReadScope&) = delete;
  ~ReadScope();

  /// Null outside any.
  static ReadScope* current() noexcept;

  std::function<void()> check;
  Traffic* traffic = nullptr;
  RangeTable* table = nullptr;
  RangeIds range_ids{};
  std::uint64_t likely = 0;

 private:
  ReadScope* outer_;
};

/// The check for threads outside any scope, such as one that lets Ctrl-C reach an interpreter.
void set_default_check(void (*check)()) noexcept;

inline constexpr std::chrono::milliseconds kCheckInterval{50};

/// Calls this thread's check.
void check_patience();
void sleep_patiently(std::chrono::duration<double> time);
/// Of this thread's scope, or counters that nobody reads.
Traffic& current_traffic() noexcept;

/// Runs `work` for each number below `count`, on enough threads to hide a network's latency. It
/// starts no more after a failure, and throws that of the lowest number.
void for_each_over_network(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace pinfeed::storage
