#pragma once

#include "gpu/kernels/blocks.hpp"
#include "gpu/kernels/output.hpp"
#include "gpu/kernels/prepare.hpp"
#include "gpu/kernels/rows.hpp"
#include "gpu/kernels/scan.hpp"

namespace pinfeed::vision::detail::gpu {

/// Calls launch.template operator()<Kernel>() for each kernel in turn.
template <class Launch>
void for_each_kernel(const Launch& launch) {
  launch.template operator()<PrepareKernel>();
  launch.template operator()<ScanKernel>();
  launch.template operator()<BlocksKernel>();
  launch.template operator()<RowsKernel>();
  launch.template operator()<OutputKernel>();
}

}  // namespace pinfeed::vision::detail::gpu
