#include "kernels/memory.hpp"

#include <cuda_runtime_api.h>

#include <pinfeed/error.hpp>

namespace pinfeed::test {
namespace {

void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) throw CudaError(cudaGetErrorString(status));
}

}  // namespace

std::shared_ptr<std::byte> copy_to_gpu(const void* bytes, std::size_t size) {
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, size));
  std::shared_ptr<std::byte> owner(static_cast<std::byte*>(memory), cudaFree);
  check_cuda(cudaMemcpy(memory, bytes, size, cudaMemcpyHostToDevice));
  return owner;
}

void copy_from_gpu(void* to, const std::byte* from, std::size_t size) {
  check_cuda(cudaMemcpy(to, from, size, cudaMemcpyDeviceToHost));
}

}  // namespace pinfeed::test
