#include <pinfeed/error.hpp>

#include "render/gpu/run.hpp"

namespace pinfeed::vision::detail::gpu {

void run_on_gpu(const KernelRound& /*round*/, Stream /*stream*/) {
  throw CudaError(
      "this pinfeed was built without CUDA, so it has no image kernels. Use device \"cpu\", or "
      "install the CUDA Toolkit and build it again.");
}

}  // namespace pinfeed::vision::detail::gpu
