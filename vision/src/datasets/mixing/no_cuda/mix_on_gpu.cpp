#include <pinfeed/error.hpp>

#include "datasets/mixing/mix_args.hpp"

namespace pinfeed::vision::detail {

void mix_on_gpu(const MixArgs& /*mix*/, Stream /*stream*/) {
  throw CudaError(
      "this pinfeed was built without CUDA, so it has no mixing kernel. Use device \"cpu\", or "
      "install the CUDA Toolkit and build it again.");
}

}  // namespace pinfeed::vision::detail
