#include <string>

#include <pinfeed/error.hpp>

#include "mixing/mix_job.hpp"

namespace pinfeed::vision::detail {

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads) mix_kernel(const __grid_constant__ MixJob job) {
  Kernel::run(job, blockIdx.x, threadIdx.x);
}

namespace {

template <class Kernel>
void launch_mix(Kernel /*kind*/, MixJob job, Stream stream) {
  const auto kernel = mix_kernel<Kernel>;
  void* arguments = &job;
  const cudaError_t status = cudaLaunchKernel<void(MixJob)>(
      kernel, Kernel::grid(job), Kernel::kThreads, &arguments, 0, stream);
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw CudaError(std::string("the mixing kernel could not start: ") + cudaGetErrorString(status) +
                  ". If pinfeed was built for other GPUs, add this one to "
                  "CMAKE_CUDA_ARCHITECTURES.");
}

}  // namespace

void mix_on_gpu(const MixJob& job, Stream stream) {
  with_mix_kernel(job, [&](auto kernel) { launch_mix(kernel, job, stream); });
}

}  // namespace pinfeed::vision::detail
