#pragma once

#include <pinfeed/device.hpp>

#include "gpu/kernels/work.hpp"

namespace pinfeed::vision::detail::offload {

/// Queues the kernels on a stream of the current device. Throws CudaError.
void run_on_gpu(const Work& work, Stream stream);

/// Throws CudaError.
void clear_on_gpu_and_wait(void* memory, std::size_t size_bytes, Stream stream);

/// Runs the same kernels here, thread after thread, on host memory.
void run_on_host(const Work& work);

}  // namespace pinfeed::vision::detail::offload
