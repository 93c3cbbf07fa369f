#pragma once

#include "cpu/raster.hpp"
#include "ops/program.hpp"

namespace pinfeed::vision::detail {

/// Both give the same colours. `plain` runs only the code in ops/, for tests to compare with.
enum class Arithmetic : std::uint8_t { fastest, plain };

/// Runs one operation other than a ViewPlan on a whole image, into `memory`.
Raster run_operation(const Operation& operation, const Raster& in, const std::int32_t* tables,
                     Scratch<Pixel>& memory, Arithmetic arithmetic = Arithmetic::fastest);

}  // namespace pinfeed::vision::detail
