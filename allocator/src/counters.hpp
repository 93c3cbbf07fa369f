#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include <pinfeed/memory_stats.hpp>

namespace pinfeed::detail {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

enum class Pool : std::uint8_t { small, large };

constexpr Pool pool_for(std::size_t bytes) { return bytes <= kMiB ? Pool::small : Pool::large; }

/// One figure for both pools. It keeps only what cannot be derived, since every request updates it.
class Gauge {
 public:
  void add(Pool pool, std::size_t amount) noexcept {
    Side& side = sides_[static_cast<std::size_t>(pool)];
    const std::size_t other = sides_[1 - static_cast<std::size_t>(pool)].current;
    const std::size_t now = side.current += amount;
    side.increases += amount;
    if (now > side.peak) [[unlikely]] {
      side.peak = now;
    }
    if (now + other > peak_) [[unlikely]] {
      peak_ = now + other;
    }
  }
  void subtract(Pool pool, std::size_t amount) noexcept {
    sides_[static_cast<std::size_t>(pool)].current -= amount;
  }
  /// Adds or subtracts without a branch.
  void change(Pool pool, std::ptrdiff_t amount) noexcept {
    const auto rise = static_cast<std::size_t>(std::max<std::ptrdiff_t>(amount, 0));
    subtract(pool, rise - static_cast<std::size_t>(amount));
    add(pool, rise);
  }

  std::size_t current() const noexcept { return sides_[0].current + sides_[1].current; }
  PoolStats read() const noexcept;
  void reset_peak() noexcept;
  void reset_totals() noexcept;

 private:
  struct Side {
    std::size_t current = 0;
    std::size_t peak = 0;
    std::size_t increases = 0;
    std::size_t current_at_reset = 0;
  };
  std::array<Side, 2> sides_{};
  std::size_t peak_ = 0;
};

/// The running form of MemoryStats.
struct Counters {
  Gauge allocation, allocated_bytes, requested_bytes, active, active_bytes;
  Gauge inactive_split, inactive_split_bytes, segment, reserved_bytes;
  Gauge oversize_allocations, oversize_segments;
  std::size_t num_alloc_retries = 0;
  std::size_t num_ooms = 0;
  std::size_t num_sync_all_streams = 0;
  std::size_t num_device_alloc = 0;
  std::size_t num_device_free = 0;
  std::size_t num_invalid_frees = 0;

  void on_allocate(Pool pool, std::size_t bytes, std::size_t requested) noexcept {
    allocation.add(pool, 1);
    allocated_bytes.add(pool, bytes);
    requested_bytes.add(pool, requested);
    active.add(pool, 1);
    active_bytes.add(pool, bytes);
  }
  void on_free(Pool pool, std::size_t bytes, std::size_t requested) noexcept {
    allocation.subtract(pool, 1);
    allocated_bytes.subtract(pool, bytes);
    requested_bytes.subtract(pool, requested);
  }
  void on_reusable(Pool pool, std::size_t bytes) noexcept {
    active.subtract(pool, 1);
    active_bytes.subtract(pool, bytes);
  }
  void on_reserve(Pool pool, std::size_t bytes) noexcept {
    segment.add(pool, 1);
    reserved_bytes.add(pool, bytes);
    ++num_device_alloc;
  }
  void on_unreserve(Pool pool, std::size_t bytes) noexcept {
    segment.subtract(pool, 1);
    reserved_bytes.subtract(pool, bytes);
    ++num_device_free;
  }

  MemoryStats read() const noexcept;
  void reset_peaks() noexcept;
  void reset_totals() noexcept;
};

}  // namespace pinfeed::detail
