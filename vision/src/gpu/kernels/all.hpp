#pragma once

#include "gpu/kernels/blocks.hpp"
#include "gpu/kernels/erase.hpp"
#include "gpu/kernels/operations.hpp"
#include "gpu/kernels/output.hpp"
#include "gpu/kernels/prepare.hpp"
#include "gpu/kernels/rows.hpp"
#include "gpu/kernels/scan.hpp"

namespace pinfeed::vision::detail::gpu {

/// Calls launch.template operator()<Kernel>(args) for each kernel in turn.
template <class Launch>
void for_each_kernel(const KernelRound& round, const Launch& launch) {
  KernelArgs args = round.args;
  launch.template operator()<PrepareKernel>(args);
  launch.template operator()<ScanKernel>(args);
  launch.template operator()<BlocksKernel>(args);
  for (std::size_t number = 0; number < round.launches.size(); ++number) {
    args.tiles = round.launches[number];
    if (args.tiles.count == 0) continue;
    switch (static_cast<ProgramKernel>(number % kProgramKernels)) {
      case ProgramKernel::rows_of_jpegs:
        launch.template operator()<RowsKernel<JpegReader>>(args);
        break;
      case ProgramKernel::rows_of_pictures:
        launch.template operator()<RowsKernel<PictureReader>>(args);
        break;
      case ProgramKernel::after_pass:
        launch.template operator()<OperationKernel<ProgramKernel::after_pass>>(args);
        break;
      case ProgramKernel::gather:
        launch.template operator()<OperationKernel<ProgramKernel::gather>>(args);
        break;
      case ProgramKernel::heavy_gather:
        launch.template operator()<OperationKernel<ProgramKernel::heavy_gather>>(args);
        break;
    }
  }
  launch.template operator()<OutputKernel>(args);
  launch.template operator()<EraseKernel>(args);
}

}  // namespace pinfeed::vision::detail::gpu
