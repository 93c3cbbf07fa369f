#pragma once

#include "program/picture.hpp"
#include "render/cpu/axis_filter.hpp"

// The loops that are compiled for several instruction sets. They take whole images.

namespace pinfeed::vision::detail {

struct ResampleMemory {
  Scratch<Pixel> strip;
  Scratch<Pixel> narrowed;
};

/// Pillow's two passes, the horizontal one first, each rounded to bytes.
Picture resample(const Picture& in, const AxisFilter& horizontal, const AxisFilter& vertical,
                 ResampleMemory& memory, Scratch<Pixel>& result);

}  // namespace pinfeed::vision::detail
