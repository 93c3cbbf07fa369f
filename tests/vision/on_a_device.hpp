#pragma once

#include <optional>

#include <pinfeed/detail/host_kernels.hpp>
#include <pinfeed/detail/simulated_gpu.hpp>

#include "reference.hpp"

namespace pinfeed::vision::test {

struct DeviceRoute {
  bool simulated = false;
  Decode decode = Decode::gpu;
};

inline std::string name_of_route(const testing::TestParamInfo<DeviceRoute>& route) {
  return route.param.decode == Decode::cpu ? "DecodedByWorkers" : "DecodedByKernels";
}

/// For a test that holds on a real GPU, and on a simulated one with the host build of the kernels.
class OnADevice : public testing::TestWithParam<DeviceRoute> {
 protected:
  void SetUp() override {
    detail::simulate_image_kernels();
    if (GetParam().simulated) simulation_.emplace();
    if (cuda_device_count() == 0) GTEST_SKIP() << "no GPU";
  }

  static LoaderOptions on_gpu() {
    return {.num_workers = 2, .device = "cuda", .decode = GetParam().decode};
  }

  std::optional<pinfeed::detail::SimulatedGpus> simulation_;
  TempFolder folder_;
};

}  // namespace pinfeed::vision::test
