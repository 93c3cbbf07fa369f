#pragma once

#include <cstddef>
#include <span>

// The host build of the GPU's kernels, for tests. No other program links it.

namespace pinfeed::vision::detail {

class TableWriter;

/// From now on, simulated GPUs run it.
void simulate_image_kernels();

/// As TableWriter::render(), by the way that a GPU's batch takes. Returns how many files the
/// kernels decoded, or 0 if they rejected one.
std::size_t render_by_host_kernels(TableWriter& writer, std::span<std::byte* const> tensors);

}  // namespace pinfeed::vision::detail
