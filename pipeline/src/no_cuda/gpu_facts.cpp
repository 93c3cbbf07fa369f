#include "engine/gpu_locality.hpp"

namespace pinfeed::detail {

std::string pci_bus_id(Device /*device*/) { return {}; }

Device current_gpu() { return Device::cuda(); }

bool has_context(Device /*device*/) { return false; }

}  // namespace pinfeed::detail
