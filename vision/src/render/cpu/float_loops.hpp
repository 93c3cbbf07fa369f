#pragma once

#include "program/picture.hpp"
#include "program/program.hpp"

// These share work between pixels, and add in the order of the operations' own at().

namespace pinfeed::vision::detail {

void filter_floats(const ConvolveOp& op, const PixelGrid& in, const Picture& out);
void filter_floats(const FloatFilterOp& op, const PixelGrid& in, const Picture& out);

}  // namespace pinfeed::vision::detail
