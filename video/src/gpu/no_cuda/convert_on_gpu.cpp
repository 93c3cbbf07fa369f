#include <pinfeed/error.hpp>

#include "gpu/conversion.hpp"

namespace pinfeed::video::detail {

void convert_on_gpu(const Conversion& /*conversion*/, Stream /*stream*/) {
  throw CudaError("this pinfeed was built without CUDA, so it has no video kernel.");
}

}  // namespace pinfeed::video::detail
