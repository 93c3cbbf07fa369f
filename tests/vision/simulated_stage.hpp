#pragma once

#include <utility>
#include <vector>

#include "gpu/simulated_stage.hpp"

namespace pinfeed::vision::test {

inline std::vector<DeviceStage> also_for_simulated_gpus(std::vector<DeviceStage> stages) {
  for (DeviceStage& stage : stages) stage = detail::gpu::also_for_simulated_gpus(std::move(stage));
  return stages;
}

}  // namespace pinfeed::vision::test
