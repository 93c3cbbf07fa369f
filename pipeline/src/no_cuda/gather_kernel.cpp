#include <pinfeed/error.hpp>

#include "engine/gather.hpp"

namespace pinfeed::detail {

void pin_for_kernels(std::span<std::byte> /*memory*/, bool /*is_read_only*/) {
  throw CudaError("this pinfeed was built without CUDA.");
}

void gather_on_gpu(std::span<const GatherPiece> /*pieces*/, Stream /*stream*/) {
  throw CudaError("this pinfeed was built without CUDA.");
}

}  // namespace pinfeed::detail
