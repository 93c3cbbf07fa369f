#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include <pinfeed/detail/opaque_batch.hpp>

namespace pinfeed::vision::detail {

/// Writes the table anew into `room`, as if the files that the kernels have rejected had been the
/// worker's from the start. An empty `rejected` means all. Throws SampleError.
void repair_table(std::span<const std::byte> files, std::span<const std::byte> table,
                  std::span<const bool> rejected, const pinfeed::detail::Room& room);

}  // namespace pinfeed::vision::detail
