#pragma once

#include "decode/png/kernels/chain.hpp"
#include "decode/png/kernels/expand.hpp"
#include "decode/png/kernels/follow.hpp"
#include "decode/png/kernels/measure.hpp"
#include "decode/png/kernels/search.hpp"
#include "decode/png/kernels/unfilter.hpp"

namespace pinfeed::vision::detail::gpu::png {

// These kernels turn PNGs into pictures in the scratch memory. In order:
//
//   prepare   lists the IDAT chunks
//   search    joins them, and finds the places that look like the start of a deflate block
//   measure   decodes from each such place up to the next, and counts the bytes
//   chain     keeps the places that the stream really passes, and adds up their offsets
//   expand    decodes again, and writes for each byte its value or the distance to its original
//   follow    replaces those distances by values, and takes the checksum
//   arrange   copies the bytes that the crop depends on into the picture
//   unfilter  adds the filters' predictions, and looks up the palette
//
// So the blocks of one file are decoded side by side, and a few large files fill the GPU.
//
// The kernels reject a file unless zlib would inflate it to exactly its rows, with the right
// Adler-32, and every row has a valid filter. They also reject a sound file that would keep them
// busy for long, such as one of thousands of tiny blocks. A worker then decodes or refuses it.

template <class Launch>
void for_each_kernel(const PngArgs& args, const Launch& launch) {
  launch.template operator()<PrepareKernel>(args);
  launch.template operator()<SearchKernel>(args);
  launch.template operator()<MeasureKernel>(args);
  launch.template operator()<ChainKernel>(args);
  launch.template operator()<ExpandKernel>(args);
  launch.template operator()<FollowKernel>(args);
  launch.template operator()<ArrangeKernel>(args);
  launch.template operator()<UnfilterKernel>(args);
}

}  // namespace pinfeed::vision::detail::gpu::png
