#pragma once

#include <pinfeed/device.hpp>

#include "ffmpeg/frame.hpp"

namespace pinfeed::video::detail {

/// Makes the pixels that an image table reads, for one frame or for several that lie in a row.
struct Conversion {
  Planes planes{};
  ColourMatrix matrix{};
  /// In the planes.
  Rect area{};
  int frames = 1;
  /// From one frame to the next.
  std::ptrdiff_t planes_step_bytes = 0;
  /// Each frame has area.height rows of `pitch` pixels.
  Pixel* pixels = nullptr;
  std::ptrdiff_t pitch = 0;

  PINFEED_HD void write(int frame, int x, int y) const {
    Planes from = planes;
    from.y += frame * planes_step_bytes;
    from.u += frame * planes_step_bytes;
    from.v += frame * planes_step_bytes;
    pixels[(std::ptrdiff_t{frame} * area.height + y) * pitch + x] =
        from.pixel(matrix, area.x + x, area.y + y);
  }
};

/// Queues it on a stream of the current device. Its area is not empty. Throws CudaError.
void convert_on_gpu(const Conversion& conversion, Stream stream);

}  // namespace pinfeed::video::detail
