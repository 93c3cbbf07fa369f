#pragma once

#include "program/picture.hpp"
#include "program/program.hpp"

namespace pinfeed::vision::detail {

/// It shares work between pixels, and adds in the order of the operation's own at().
void filter_floats(const ConvolveOp& op, const PixelGrid& in, const Picture& out);

}  // namespace pinfeed::vision::detail
