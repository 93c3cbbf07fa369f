#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include <pinfeed/detail/opaque_batch.hpp>

namespace pinfeed::vision::detail {

/// Decodes the files that the kernels have rejected, and those of earlier repairs, into `room`. An
/// empty `rejected` means all. It may be called again after it was cut short. Throws SampleError.
void repair_table(std::span<const std::byte> files, std::span<std::byte> table,
                  std::span<const bool> rejected, const pinfeed::detail::Room& room);

}  // namespace pinfeed::vision::detail
