#include <cuda_runtime_api.h>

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

}  // namespace pinfeed::detail
