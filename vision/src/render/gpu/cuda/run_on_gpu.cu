#include <cub/block/block_scan.cuh>
#include <string>

#include <pinfeed/error.hpp>

#include "render/gpu/kernels/all.hpp"
#include "render/gpu/run.hpp"

namespace pinfeed::vision::detail::gpu {
namespace {

template <int Threads>
struct GpuTeam {
  template <class Step>
  __device__ __forceinline__ void each(const Step& step) const {
    step(thread());
    __syncthreads();
  }

  template <class Step>
  __device__ __forceinline__ bool any(const Step& step) const {
    return __syncthreads_or(step(thread())) != 0;
  }

  template <class T, class Join>
  __device__ __forceinline__ void scan(std::array<T, Threads + 1>& values, T identity,
                                       const Join& join) const {
    using Scan = cub::BlockScan<T, Threads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename Scan::TempStorage storage;
    T value = values[thread()];
    T total;
    Scan(storage).ExclusiveScan(value, value, identity, join, total);
    values[thread()] = value;
    if (thread() == 0) values[Threads] = total;
    __syncthreads();
  }

  __device__ __forceinline__ static int thread() {
    __builtin_assume(threadIdx.x < Threads);
    return static_cast<int>(threadIdx.x);
  }
};

/// Turing holds 1,024 threads on a multiprocessor, and no later GPU fewer than 1,536.
template <class Kernel>
constexpr int resident_blocks() {
#if __CUDA_ARCH__ == 750
  return smaller(Kernel::kBlocksPerProcessor, 1024 / Kernel::kThreads);
#else
  return Kernel::kBlocksPerProcessor;
#endif
}

}  // namespace

template <class Kernel, class Args>
__global__ void __launch_bounds__(Kernel::kThreads, resident_blocks<Kernel>())
    image_kernel(const __grid_constant__ Args args) {
  extern __shared__ Words4 shared_memory[];
  GpuTeam<Kernel::kThreads> team;
  Kernel::run(team, *reinterpret_cast<typename Kernel::Shared*>(shared_memory), args, blockIdx.x);
}

namespace {

void check_launch(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  throw CudaError(std::string("an image kernel could not start: ") + cudaGetErrorString(status) +
                  ". If pinfeed was built for other GPUs, add this one to "
                  "CMAKE_CUDA_ARCHITECTURES.");
}

template <class Kernel, class Args>
void launch(Args args, Stream stream) {
  if (Kernel::grid(args) == 0) return;
  const auto kernel = image_kernel<Kernel, Args>;
  // NOLINTNEXTLINE(misc-const-correctness): some kernels change it
  std::size_t shared_bytes = sizeof(typename Kernel::Shared);
  if constexpr (requires { Kernel::shared_bytes(args); }) {
    // More than 48 KiB must be asked for, on each device.
    check_launch(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      static_cast<int>(shared_bytes)));
    shared_bytes = Kernel::shared_bytes(args);
  }
  void* arguments = &args;
  // CUDA 12.4 cannot deduce the type.
  check_launch(cudaLaunchKernel<void(Args)>(kernel, Kernel::grid(args), Kernel::kThreads,
                                            &arguments, shared_bytes, stream));
}

}  // namespace

void run_on_gpu(const KernelRound& round, Stream stream) {
  for_each_kernel(round, [&]<class Kernel>(const auto& args) { launch<Kernel>(args, stream); });
}

}  // namespace pinfeed::vision::detail::gpu
