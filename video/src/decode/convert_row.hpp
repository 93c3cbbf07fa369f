#pragma once

#include "ffmpeg/frame.hpp"

namespace pinfeed::video::detail {

/// Writes `width` pixels from the first of `planes`, whose U and V have a plane each.
void convert_row(const Planes& planes, const ColourMatrix& matrix, int width, Pixel* to);

}  // namespace pinfeed::video::detail
