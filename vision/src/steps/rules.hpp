#pragma once

#include <string_view>
#include <tuple>

#include "steps/step_checker.hpp"
#include "steps/view_drawer.hpp"

namespace pinfeed::vision::detail {

template <class Member>
struct Argument {
  constexpr Argument(const char* its_name, Member its_member)
      : name(its_name), member(its_member) {}

  const char* name;
  Member member;
};

/// All that is known about one kind of step. The step's file specialises it, with:
///
///   kName, kArguments    its name in messages, and its arguments by their names in Python
///   check(step, check)   refuses bad arguments, and tells what the step does to the image's size
///   draw(step, view)     makes its draws for one image, and adds what they mean to the program
///
/// The order of a step's draws is part of what a seed means, so it must stay as it is.
template <class Kind>
struct Rules;

}  // namespace pinfeed::vision::detail
