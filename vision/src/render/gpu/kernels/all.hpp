#pragma once

#include "decode/jpeg/kernels/blocks.hpp"
#include "decode/jpeg/kernels/scan.hpp"
#include "decode/png/kernels/all.hpp"
#include "render/gpu/kernels/erase.hpp"
#include "render/gpu/kernels/operations.hpp"
#include "render/gpu/kernels/place.hpp"
#include "render/gpu/kernels/prepare.hpp"
#include "render/gpu/kernels/rows.hpp"

namespace pinfeed::vision::detail::gpu {

// The kernels turn a batch's sources into its tensors, with libjpeg-turbo's pixels and Pillow's
// or torch's resize. Those of decode/png/kernels/all.hpp come first, and then these in order:
//
//   prepare     builds the Huffman tables, dequantisers and resize weights
//   scan        finds the bit position and DC value of each 8 x 8 block that a crop needs
//   blocks      decodes, dequantises and inverse-transforms those blocks
//   rows        upsamples the chroma, converts to RGB, orients, and resizes horizontally
//   operations  resizes vertically, warps or filters, and applies operations on single pixels
//   place       resizes vertically if that is still to do, and writes each level's element
//   erase       overwrites rectangles
//
// A crop, a resize and a flip need only the rows and place kernels. Any other program becomes a
// series of launches of the rows and operations kernels, with two buffers for each program. The
// host computes whatever needs a sine or a running sum: rotation matrices, and the weights of
// Pillow's nearest, Hamming and Lanczos filters.
//
// The kernels reject a JPEG whose scan has an invalid code, the wrong number of blocks, or a stray,
// missing or misnumbered marker. They also reject it if a block in the crop runs past its 64th
// coefficient, or is so far out of range that libjpeg's C and SIMD code disagree. A worker then
// decodes the file, and the kernels run on that batch again.

/// Calls launch.template operator()<Kernel>(args) for each kernel in turn.
template <class Launch>
void for_each_kernel(const KernelRound& round, const Launch& launch) {
  png::for_each_kernel(round.pngs, launch);
  KernelArgs args = round.args;
  launch.template operator()<PrepareKernel>(args);
  launch.template operator()<ScanKernel>(args.jpegs);
  launch.template operator()<BlocksKernel>(args.jpegs);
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
      case ProgramKernel::after_resample:
        launch.template operator()<OperationKernel<ProgramKernel::after_resample>>(args);
        break;
      case ProgramKernel::gather:
        launch.template operator()<OperationKernel<ProgramKernel::gather>>(args);
        break;
      case ProgramKernel::heavy_gather:
        launch.template operator()<OperationKernel<ProgramKernel::heavy_gather>>(args);
        break;
    }
  }
  for (std::size_t number = 0; number < round.layers.size(); ++number) {
    args.tiles = round.layers[number];
    number % 2 == 0 ? launch.template operator()<PlainPlaceKernel>(args)
                    : launch.template operator()<PlaceKernel>(args);
  }
  launch.template operator()<EraseKernel>(args);
}

}  // namespace pinfeed::vision::detail::gpu
