#pragma once

#include "cpu/raster.hpp"
#include "ops/program.hpp"

namespace pinfeed::vision::detail {

/// Runs one operation other than a ViewPlan on a whole image, into `memory`.
Raster run_operation(const Operation& operation, const Raster& in, const std::int32_t* tables,
                     Scratch<Pixel>& memory);

}  // namespace pinfeed::vision::detail
