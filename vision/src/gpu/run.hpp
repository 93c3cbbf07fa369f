#pragma once

#include <pinfeed/device.hpp>

#include "gpu/kernels/jobs.hpp"

namespace pinfeed::vision::detail::gpu {

/// Queues the kernels on a stream of the current device. Throws CudaError.
void run_on_gpu(const KernelRound& round, Stream stream);

/// Runs the same kernels here, thread after thread, on host memory.
void run_on_host(const KernelRound& round);

}  // namespace pinfeed::vision::detail::gpu
