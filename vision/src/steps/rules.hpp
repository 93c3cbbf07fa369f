#pragma once

#include <string_view>

#include "steps/step_checker.hpp"
#include "steps/view_drawer.hpp"

namespace pinfeed::vision::detail {

/// All that is known about one kind of step. The step's file specialises it, with:
///
///   kSignature           its name, and each member's name in Python, in the order of declaration
///   check(step, check)   refuses bad arguments, and tells what the step does to the image's size
///   draw(step, view)     makes its draws for one image, and adds what they mean to the program
///
/// The order of a step's draws is part of what a seed means, so it must stay as it is.
template <class Kind>
struct Rules;

template <class Kind>
constexpr std::string_view kNameOf =
    Rules<Kind>::kSignature.substr(0, Rules<Kind>::kSignature.find('('));

}  // namespace pinfeed::vision::detail
