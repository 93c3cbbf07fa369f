#include <string>

#include <pinfeed/error.hpp>

#include "datasets/mixing/mix_args.hpp"

namespace pinfeed::vision::detail {

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads)
    mix_kernel(const __grid_constant__ MixArgs mix) {
  Kernel::run(mix, blockIdx.x, threadIdx.x);
}

namespace {

template <class Kernel>
void launch_mix(Kernel /*kind*/, MixArgs mix, Stream stream) {
  const auto kernel = mix_kernel<Kernel>;
  void* arguments = &mix;
  const cudaError_t status = cudaLaunchKernel<void(MixArgs)>(
      kernel, Kernel::grid(mix), Kernel::kThreads, &arguments, 0, stream);
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw CudaError(std::string("the mixing kernel could not start: ") + cudaGetErrorString(status) +
                  ". If pinfeed was built for other GPUs, add this one to "
                  "CMAKE_CUDA_ARCHITECTURES.");
}

}  // namespace

void mix_on_gpu(const MixArgs& mix, Stream stream) {
  with_mix_kernel(mix, [&](auto kernel) { launch_mix(kernel, mix, stream); });
}

}  // namespace pinfeed::vision::detail
