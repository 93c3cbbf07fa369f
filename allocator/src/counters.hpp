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

/// One figure for both pools. Every request updates seven of these, so it keeps the distance to the
/// peak and not the value: one subtraction then both counts and tests for a new peak.
class Gauge {
 public:
  void add(Pool pool, std::size_t amount) noexcept {
    increases_[side(pool)] += amount;
    move_by(pool, static_cast<std::ptrdiff_t>(amount));
  }
  void subtract(Pool pool, std::size_t amount) noexcept {
    below_peak_[side(pool)] += static_cast<std::ptrdiff_t>(amount);
    below_peak_[kBoth] += static_cast<std::ptrdiff_t>(amount);
  }
  /// Adds or subtracts without a branch.
  void change(Pool pool, std::ptrdiff_t amount) noexcept {
    increases_[side(pool)] += static_cast<std::size_t>(std::max<std::ptrdiff_t>(amount, 0));
    move_by(pool, amount);
  }

  std::size_t current() const noexcept { return value(kBoth); }
  PoolStats read() const noexcept;
  void reset_peak() noexcept;
  void reset_totals() noexcept;

 private:
  static constexpr std::size_t kBoth = 2;
  static constexpr std::size_t side(Pool pool) { return static_cast<std::size_t>(pool); }

  std::size_t value(std::size_t index) const noexcept {
    return peak_[index] - static_cast<std::size_t>(below_peak_[index]);
  }
  void move_by(Pool pool, std::ptrdiff_t amount) noexcept {
    below_peak_[side(pool)] -= amount;
    if (below_peak_[side(pool)] < 0) [[unlikely]] {
      make_peak(side(pool));
    }
    below_peak_[kBoth] -= amount;
    if (below_peak_[kBoth] < 0) [[unlikely]] {
      make_peak(kBoth);
    }
  }
  void make_peak(std::size_t index) noexcept {
    peak_[index] = value(index);
    below_peak_[index] = 0;
  }

  std::array<std::ptrdiff_t, 3> below_peak_{};
  std::array<std::size_t, 2> increases_{};
  std::array<std::size_t, 3> peak_{};
  std::array<std::size_t, 2> value_at_reset_{};
};

/// The running form of MemoryStats.
struct Counters {
  Gauge allocation, allocated_bytes, requested_bytes, active, active_bytes;
  Gauge inactive_split, inactive_split_bytes, segment, reserved_bytes;
  Gauge oversize_allocations, oversize_segments;
  /// Only its num_ fields are kept up to date.
  MemoryStats events;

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
    ++events.num_device_alloc;
  }
  void on_unreserve(Pool pool, std::size_t bytes) noexcept {
    segment.subtract(pool, 1);
    reserved_bytes.subtract(pool, bytes);
    ++events.num_device_free;
  }

  MemoryStats read() const noexcept;
  void reset_peaks() noexcept;
  void reset_totals() noexcept;
};

}  // namespace pinfeed::detail
