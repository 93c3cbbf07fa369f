#include <pinfeed/error.hpp>

#include "gpu/run.hpp"

namespace pinfeed::vision::detail::offload {
namespace {

[[noreturn]] void refuse_without_kernels() {
  throw CudaError(
      "this pinfeed was built without CUDA, so it has no image kernels. Use device \"cpu\", or "
      "install the CUDA Toolkit and build it again.");
}

}  // namespace

void run_on_gpu(const Work& /*work*/, Stream /*stream*/) { refuse_without_kernels(); }

void clear_on_gpu_and_wait(void* /*memory*/, std::size_t /*size_bytes*/, Stream /*stream*/) {
  refuse_without_kernels();
}

}  // namespace pinfeed::vision::detail::offload
