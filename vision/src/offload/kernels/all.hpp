#pragma once

#include "offload/kernels/blocks.hpp"
#include "offload/kernels/output.hpp"
#include "offload/kernels/prepare.hpp"
#include "offload/kernels/rows.hpp"
#include "offload/kernels/scan.hpp"

namespace pinfeed::vision::detail::offload {

/// Calls launch.template operator()<Kernel>() for each kernel in turn.
template <class Launch>
void for_each_kernel(const Launch& launch) {
  launch.template operator()<PrepareKernel>();
  launch.template operator()<ScanKernel>();
  launch.template operator()<BlocksKernel>();
  launch.template operator()<RowsKernel>();
  launch.template operator()<OutputKernel>();
}

}  // namespace pinfeed::vision::detail::offload
