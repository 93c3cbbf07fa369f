#include "engine/gpu_locality.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <fstream>

namespace pinfeed::detail {

GpuLocality locate_pci_device(const std::string& bus_id, const std::vector<int>& allowed,
                              int workers, const std::string& root) {
  std::string name = bus_id;
  std::transform(name.begin(), name.end(), name.begin(),
                 [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  int node = -1;
  if (!(std::ifstream(root + "/sys/bus/pci/devices/" + name + "/numa_node") >> node) || node < 0) {
    return {};
  }
  std::string online;
  std::ifstream(root + "/sys/devices/system/node/online") >> online;
  if (online.find_first_of("-,") == std::string::npos) return {};

  GpuLocality locality{node, {}};
  const std::string cpu_prefix =
      root + "/sys/devices/system/node/node" + std::to_string(node) + "/cpu";
  std::copy_if(allowed.begin(), allowed.end(), std::back_inserter(locality.cpus), [&](int cpu) {
    return access((cpu_prefix + std::to_string(cpu)).c_str(), F_OK) == 0;
  });
  if (locality.cpus.size() < static_cast<std::size_t>(workers)) locality.cpus.clear();
  return locality;
}

GpuLocality locate_gpu(Device device, int workers) {
  cpu_set_t set;
  CPU_ZERO(&set);
  sched_getaffinity(0, sizeof(set), &set);
  std::vector<int> allowed;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) allowed.push_back(cpu);
  }
  return locate_pci_device(pci_bus_id(device), allowed, workers);
}

}  // namespace pinfeed::detail
