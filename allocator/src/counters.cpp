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
  return {.allocation = allocation.read(),
          .allocated_bytes = allocated_bytes.read(),
          .requested_bytes = requested_bytes.read(),
          .active = active.read(),
          .active_bytes = active_bytes.read(),
          .segment = segment.read(),
          .reserved_bytes = reserved_bytes.read(),
          .inactive_split = inactive_split.read(),
          .inactive_split_bytes = inactive_split_bytes.read(),
          .oversize_allocations = oversize_allocations.read().all,
          .oversize_segments = oversize_segments.read().all,
          .num_alloc_retries = num_alloc_retries,
          .num_ooms = num_ooms,
          .num_sync_all_streams = num_sync_all_streams,
          .num_device_alloc = num_device_alloc,
          .num_device_free = num_device_free,
          .num_invalid_frees = num_invalid_frees};
}

void Counters::reset_peaks() noexcept {
  for (const auto gauge : kGauges) (this->*gauge).reset_peak();
}

void Counters::reset_totals() noexcept {
  for (const auto gauge : kGauges) (this->*gauge).reset_totals();
  num_alloc_retries = num_ooms = num_sync_all_streams = 0;
  num_device_alloc = num_device_free = num_invalid_frees = 0;
}

}  // namespace pinfeed::detail
