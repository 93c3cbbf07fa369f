#include "peers/peers.hpp"

#include <cuda_runtime_api.h>

#include <cstdint>

#include <pinfeed/error.hpp>

namespace pinfeed::bench_allocator {
namespace {

void check_peer(cudaError_t error) {
  if (error != cudaSuccess) throw CudaError(cudaGetErrorString(error));
}

cudaMemPool_t default_pool() {
  cudaMemPool_t pool = nullptr;
  check_peer(cudaDeviceGetDefaultMemPool(&pool, 0));
  return pool;
}

void set_pool_attribute(cudaMemPoolAttr attribute, std::uint64_t value) {
  check_peer(cudaMemPoolSetAttribute(default_pool(), attribute, &value));
}

Contender malloc_async_contender() {
  // By default the pool gives its memory back at every synchronisation.
  set_pool_attribute(cudaMemPoolAttrReleaseThreshold, ~std::uint64_t{0});
  return {.name = "cudaMallocAsync",
          .allocate =
              [](std::size_t bytes) {
                void* memory = nullptr;
                check_peer(cudaMallocAsync(&memory, bytes, nullptr));
                return memory;
              },
          .deallocate = [](void* memory) { check_peer(cudaFreeAsync(memory, nullptr)); },
          .reset =
              [] {
                check_peer(cudaDeviceSynchronize());
                check_peer(cudaMemPoolTrimTo(default_pool(), 0));
                set_pool_attribute(cudaMemPoolAttrReservedMemHigh, 0);
              },
          .peak_reserved_bytes =
              [] {
                std::uint64_t bytes = 0;
                check_peer(cudaMemPoolGetAttribute(default_pool(), cudaMemPoolAttrReservedMemHigh,
                                                   &bytes));
                return std::size_t{bytes};
              }};
}

Contender malloc_contender() {
  return {.name = "cudaMalloc",
          .allocate =
              [](std::size_t bytes) {
                void* memory = nullptr;
                check_peer(cudaMalloc(&memory, bytes));
                return memory;
              },
          .deallocate = [](void* memory) { check_peer(cudaFree(memory)); },
          .reset = [] {}};
}

}  // namespace

std::vector<Contender> cuda_contenders() { return {malloc_async_contender(), malloc_contender()}; }

}  // namespace pinfeed::bench_allocator
