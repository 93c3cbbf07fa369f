#include "occupy_gpu.hpp"

#include <pinfeed/error.hpp>

namespace pinfeed::cli {

void occupy_gpu(Device /*device*/, double /*milliseconds*/) {
  throw CudaError("this pinfeed was built without CUDA. Use --device cpu.");
}

}  // namespace pinfeed::cli
