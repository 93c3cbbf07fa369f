#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <array>

#include "engine/gpu_locality.hpp"

namespace pinfeed::detail {

std::string pci_bus_id(Device device) {
  std::array<char, 32> text{};
  if (cudaDeviceGetPCIBusId(text.data(), text.size(), device.index()) != cudaSuccess) {
    cudaGetLastError();
  }
  return text.data();
}

Device current_gpu() {
  int index = 0;
  if (cudaGetDevice(&index) != cudaSuccess) cudaGetLastError();
  return Device::cuda(index);
}

bool has_context(Device device) {
  // The runtime cannot be asked this without making one.
  static const auto get_state = [] {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY);
    void* function = library != nullptr ? dlsym(library, "cuDevicePrimaryCtxGetState") : nullptr;
    return reinterpret_cast<decltype(&cuDevicePrimaryCtxGetState)>(function);
  }();
  unsigned flags = 0;
  int active = 0;
  return get_state != nullptr && get_state(device.index(), &flags, &active) == CUDA_SUCCESS &&
         active != 0;
}

}  // namespace pinfeed::detail
