#pragma once

#include <cstddef>
#include <string>

namespace pinfeed {

/// A process that holds memory on a GPU.
struct GpuProcess {
  /// In a container this may be the host's number for the process.
  int pid = 0;
  /// 0 where the driver does not tell.
  std::size_t bytes = 0;
  /// Safe to print. Empty where the process cannot be seen.
  std::string name{};
};

}  // namespace pinfeed
