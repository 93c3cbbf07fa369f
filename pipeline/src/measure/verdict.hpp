#pragma once

#include <string>

#include <pinfeed/bench.hpp>

namespace pinfeed::detail {

/// One line on the result's figures: what limits the speed, and the setting to change.
std::string verdict_on(const BenchResult& result);

}  // namespace pinfeed::detail
