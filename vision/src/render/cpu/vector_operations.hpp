#pragma once

#include "program/picture.hpp"
#include "program/program.hpp"

// Speed-ups for the operations that cost most. Tests hold them equal to the arithmetic in ops/.

namespace pinfeed::vision::detail {

/// Writes the operation's result to `out`, which has its size. Returns false, having done nothing,
/// if there is no vector version of it, or the CPU has no vector instructions.
bool run_with_vectors(const Operation& operation, const PixelGrid& in, const Picture& out);

}  // namespace pinfeed::vision::detail
