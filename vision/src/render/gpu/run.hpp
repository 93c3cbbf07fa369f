#pragma once

#include <pinfeed/device.hpp>

#include "render/gpu/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu {

/// Queues the kernels on a stream of the current device. Throws CudaError.
void run_on_gpu(const KernelRound& round, Stream stream);

/// Runs the same kernels here, thread after thread, on host memory.
void run_on_host(const KernelRound& round);

/// What a simulated GPU runs in their place. Only tests set it, so that no other program links the
/// host build.
inline void (*run_on_simulated_gpu)(const KernelRound& round) = nullptr;

}  // namespace pinfeed::vision::detail::gpu
