#include <cuda_runtime.h>

#include <stdexcept>

#include "loader/kernels.hpp"

namespace pinfeed::test {
namespace {

constexpr unsigned kTestThreads = 256;

__global__ void sleep_kernel(std::int64_t milliseconds) {
  for (std::int64_t step = 0; step < milliseconds * 10; ++step) __nanosleep(100'000);
}

__global__ void sum_kernel(const std::int32_t* values, std::size_t count, std::int64_t* total) {
  __shared__ std::int64_t parts[kTestThreads];  // NOLINT(modernize-avoid-c-arrays)
  parts[threadIdx.x] = 0;
  for (std::size_t i = threadIdx.x; i < count; i += kTestThreads) parts[threadIdx.x] += values[i];
  __syncthreads();
  if (threadIdx.x != 0) return;
  std::int64_t sum = 0;
  for (const std::int64_t part : parts) sum += part;
  *total = sum;
}

__global__ void add_kernel(const std::int32_t* from, std::int32_t amount, std::int32_t* to,
                           std::size_t count) {
  for (std::size_t i = threadIdx.x; i < count; i += kTestThreads) to[i] = from[i] + amount;
}

void check_launch() {
  const cudaError_t error = cudaGetLastError();
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

class RealKernels final : public Kernels {
 public:
  RealKernels() {
    // Loading a kernel at its first launch would wait for the running ones.
    cudaFuncAttributes unused{};
    cudaFuncGetAttributes(&unused, sleep_kernel);
    cudaFuncGetAttributes(&unused, sum_kernel);
    cudaFuncGetAttributes(&unused, add_kernel);
  }

  void sleep(Stream stream, std::chrono::milliseconds time) override {
    sleep_kernel<<<1, 1, 0, stream>>>(time.count());
    check_launch();
  }
  void sum(Stream stream, const std::int32_t* values, std::size_t count,
           std::int64_t* total) override {
    sum_kernel<<<1, kTestThreads, 0, stream>>>(values, count, total);
    check_launch();
  }
  void add(Stream stream, const std::int32_t* from, std::int32_t amount, std::int32_t* to,
           std::size_t count) override {
    add_kernel<<<1, kTestThreads, 0, stream>>>(from, amount, to, count);
    check_launch();
  }
};

}  // namespace

std::unique_ptr<Kernels> real_kernels() {
  return cuda_device_count() > 0 ? std::make_unique<RealKernels>() : nullptr;
}

}  // namespace pinfeed::test
