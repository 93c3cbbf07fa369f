#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include <pinfeed/device.hpp>

namespace pinfeed {

/// How one GPU's allocator behaves. Each field is also a key of PINFEED_ALLOC_CONF.
struct AllocatorSettings {
  /// Requests below `below_mb` (0: all that remain) are rounded up to one of `divisions` sizes for
  /// each power of two.
  struct Rounding {
    std::size_t below_mb = 0;
    std::size_t divisions = 0;
  };

  /// Pages mapped into an address range, which cannot fragment. Otherwise cudaMalloc segments.
  bool expandable_segments = true;
  /// cudaMalloc segments of this size and above are never split. Over 20, or 0 for no limit.
  std::size_t max_split_size_mb = 0;
  /// Above this share of the limit, idle memory is released before more is reserved. 0 is off.
  double garbage_collection_threshold = 0;
  /// In rising order. Empty: steps of 512 bytes.
  std::vector<Rounding> roundup_power2_divisions{};
  /// The share of the card that may be reserved.
  double per_process_memory_fraction = 1;
  /// Takes that share at once and keeps it (75% of the card if the fraction is 1).
  bool preallocate = false;
  /// Logs which GPU is used, and how its memory is managed and why.
  bool log_device_placement = false;
  /// Bounds all pinned memory. 0 for no limit.
  std::size_t pinned_limit_mb = 0;
  /// Idle pinned memory beyond this is released whenever more is needed.
  std::size_t pinned_cache_mb = 1024;

  /// Applies "key:value,key:value". A list of fractions is read for `device`. Logs a note for a
  /// PyTorch key that means nothing here. Throws Error, and changes nothing, for a bad key or
  /// value.
  void apply(std::string_view text, Device device = Device::cuda());

  /// The defaults with PINFEED_ALLOC_CONF applied, which is what each GPU starts with.
  static AllocatorSettings from_environment(Device device = Device::cuda());
};

AllocatorSettings allocator_settings(Device device = Device::cuda());
/// May be called at any time, but expandable_segments changes only while no block is live.
void set_allocator_settings(const AllocatorSettings& settings, Device device = Device::cuda());
void set_per_process_memory_fraction(double fraction, Device device = Device::cuda());

}  // namespace pinfeed
