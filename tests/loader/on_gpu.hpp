#pragma once

#include <memory>

#include <pinfeed/detail/gpu.hpp>

#include "loader/datasets.hpp"
#include "loader/kernels.hpp"

namespace pinfeed::test {

/// For a test that holds on a simulated GPU and on a real one. The parameter says if it is real.
class OnGpu : public ::testing::TestWithParam<bool> {
 protected:
  void SetUp() override;

  static detail::Driver& driver() { return detail::gpu(Device::cuda())->driver(); }

  std::unique_ptr<Kernels> kernels_;
};

}  // namespace pinfeed::test
