#include "cuda/kernels.hpp"

#include <thrust/device_vector.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/reduce.h>

#include <pinfeed/thrust.hpp>

namespace pinfeed::test {
namespace {

__global__ void spin(int milliseconds) {
  for (int i = 0; i < milliseconds * 2; ++i) __nanosleep(500'000);
}

__global__ void visit_pattern(std::uint32_t* words, std::size_t count, std::uint32_t seed,
                              unsigned* wrong) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
       i += std::size_t{gridDim.x} * blockDim.x) {
    const std::uint32_t expected = static_cast<std::uint32_t>(i) * 2654435761U + seed;
    if (wrong == nullptr) {
      words[i] = expected;
    } else if (words[i] != expected) {
      atomicAdd(wrong, 1);
    }
  }
}

}  // namespace

void launch_spin(Stream stream, int milliseconds) { spin<<<1, 1, 0, stream>>>(milliseconds); }

void launch_write_pattern(Stream stream, void* memory, std::size_t bytes, std::uint32_t seed) {
  launch_check_pattern(stream, memory, bytes, seed, nullptr);
}

void launch_check_pattern(Stream stream, const void* memory, std::size_t bytes, std::uint32_t seed,
                          unsigned* wrong) {
  auto* const words = static_cast<std::uint32_t*>(const_cast<void*>(memory));
  visit_pattern<<<256, 256, 0, stream>>>(words, bytes / 4, seed, wrong);
}

std::int64_t sum_with_thrust(int count, Stream stream) {
  const thrust::counting_iterator<std::int64_t> one(1);
  const thrust::device_vector<std::int64_t, ThrustAllocator<std::int64_t>> values(one, one + count);
  return thrust::reduce(thrust_policy(Device::cuda(), stream), values.begin(), values.end());
}

}  // namespace pinfeed::test
