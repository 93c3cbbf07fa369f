#include "counters.hpp"

namespace pinfeed::detail {
namespace {

constexpr std::array kGauges{&Counters::allocation,           &Counters::allocated_bytes,
                             &Counters::requested_bytes,      &Counters::active,
                             &Counters::active_bytes,         &Counters::inactive_split,
                             &Counters::inactive_split_bytes, &Counters::segment,
                             &Counters::reserved_bytes,       &Counters::oversize_allocations,
                             &Counters::oversize_segments};

}  // namespace

PoolStats Gauge::read() const noexcept {
  const auto stat = [&](std::size_t i) {
    return MemoryStat{value(i), peak_[i], increases_[i],
                      value_at_reset_[i] + increases_[i] - value(i)};
  };
  const MemoryStat small = stat(side(Pool::small));
  const MemoryStat large = stat(side(Pool::large));
  return {{current(), peak_[kBoth], small.allocated + large.allocated, small.freed + large.freed},
          small,
          large};
}

void Gauge::reset_peak() noexcept {
  for (std::size_t i = 0; i < peak_.size(); ++i) make_peak(i);
}

void Gauge::reset_totals() noexcept {
  increases_ = {};
  value_at_reset_ = {value(0), value(1)};
}

MemoryStats Counters::read() const noexcept {
  MemoryStats stats = events;
  stats.allocation = allocation.read();
  stats.allocated_bytes = allocated_bytes.read();
  stats.requested_bytes = requested_bytes.read();
  stats.active = active.read();
  stats.active_bytes = active_bytes.read();
  stats.segment = segment.read();
  stats.reserved_bytes = reserved_bytes.read();
  stats.inactive_split = inactive_split.read();
  stats.inactive_split_bytes = inactive_split_bytes.read();
  stats.oversize_allocations = oversize_allocations.read().all;
  stats.oversize_segments = oversize_segments.read().all;
  return stats;
}

void Counters::reset_peaks() noexcept {
  for (const auto gauge : kGauges) (this->*gauge).reset_peak();
}

void Counters::reset_totals() noexcept {
  for (const auto gauge : kGauges) (this->*gauge).reset_totals();
  events = {};
}

}  // namespace pinfeed::detail
