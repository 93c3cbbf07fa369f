#include "platform.hpp"

#include <pinfeed/error.hpp>

namespace pinfeed::detail {

DeviceCount count_cuda_devices() {
  return {0, "this pinfeed was built without CUDA (install the CUDA Toolkit and build it again)"};
}

std::string cuda_device_uuid(int /*index*/) { throw CudaError(count_cuda_devices().problem); }

std::shared_ptr<Driver> make_cuda_driver(int /*index*/) {
  throw CudaError(count_cuda_devices().problem);
}

}  // namespace pinfeed::detail
