#pragma once

#include "program/picture.hpp"
#include "program/program.hpp"

namespace pinfeed::vision::detail {

/// Both give the same colours. `plain` runs only the code in ops/, for tests to compare with.
enum class Loops : std::uint8_t { fastest, plain };

/// Runs one operation other than a ResampleOp on a whole image, into `memory`.
Picture run_operation(const Operation& operation, const Picture& in, const Picture& other,
                      const std::int32_t* tables, Scratch<Pixel>& memory,
                      Loops loops = Loops::fastest);

}  // namespace pinfeed::vision::detail
