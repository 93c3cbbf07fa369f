#pragma once

#include "cpu/axis_filter.hpp"
#include "cpu/raster.hpp"

// The loops that are compiled for several instruction sets. They take whole images.

namespace pinfeed::vision::detail {

struct ResampleMemory {
  Scratch<Pixel> strip;
  Scratch<Pixel> narrowed;
};

/// Pillow's two passes, the horizontal one first, each rounded to bytes.
Raster resample(const Raster& in, const AxisFilter& horizontal, const AxisFilter& vertical,
                ResampleMemory& memory, Scratch<Pixel>& result);

/// Writes (x / 255 - mean) / std for one channel, without gaps.
void normalise_plane(const Raster& in, int channel, float mean, float std, float* out);

}  // namespace pinfeed::vision::detail
