#include "kernels/memory.hpp"

#include <pinfeed/error.hpp>

namespace pinfeed::test {

std::shared_ptr<std::byte> copy_to_gpu(const void* /*bytes*/, std::size_t /*size*/) {
  throw CudaError("built without CUDA");
}

void copy_from_gpu(void* /*to*/, const std::byte* /*from*/, std::size_t /*size*/) {
  throw CudaError("built without CUDA");
}

}  // namespace pinfeed::test
