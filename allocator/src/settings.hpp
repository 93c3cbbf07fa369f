#pragma once

#include <pinfeed/allocator_settings.hpp>

namespace pinfeed::detail {

/// Throws Error for a value that is out of range.
void validate(const AllocatorSettings& settings);

/// PINFEED_ALLOC_CONF's log_device_placement, read without logging any note.
bool environment_logs_placement();

}  // namespace pinfeed::detail
