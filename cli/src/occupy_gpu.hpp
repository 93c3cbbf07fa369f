#pragma once

#include <pinfeed/device.hpp>

namespace pinfeed::cli {

/// Queues kernels on the default stream that fill every multiprocessor for that long.
void occupy_gpu(Device device, double milliseconds);

}  // namespace pinfeed::cli
