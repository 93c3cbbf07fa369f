#pragma once

#include <string>

#include <pinfeed/detail/timed_loader.hpp>

namespace pinfeed::detail {

/// After tune, its table says more about the settings that it tried than one trial can.
enum class Remedies { all, untuned };

/// One line on the result's figures: what limits the speed, and the setting to change.
std::string verdict_on(const BenchResult& result, Remedies remedies = Remedies::all,
                       Audience audience = Audience::general);

}  // namespace pinfeed::detail
