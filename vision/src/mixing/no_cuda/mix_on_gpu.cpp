#include <pinfeed/error.hpp>

#include "mixing/mix_job.hpp"

namespace pinfeed::vision::detail {

void mix_on_gpu(const MixJob& /*job*/, Stream /*stream*/) {
  throw CudaError(
      "this pinfeed was built without CUDA, so it has no mixing kernel. Use device \"cpu\", or "
      "install the CUDA Toolkit and build it again.");
}

}  // namespace pinfeed::vision::detail
