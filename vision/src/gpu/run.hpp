#pragma once

#include <pinfeed/device.hpp>

#include "gpu/kernels/jobs.hpp"

namespace pinfeed::vision::detail::gpu {

/// Queues the kernels on a stream of the current device. Throws CudaError.
void run_on_gpu(const KernelArgs& args, Stream stream);

/// Runs the same kernels here, thread after thread, on host memory.
void run_on_host(const KernelArgs& args);

}  // namespace pinfeed::vision::detail::gpu
