#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <pinfeed/vision/steps.hpp>

// Steps by their names, with arguments as Python has them.

namespace pinfeed::vision::detail {

/// Not a variant, so that bindings need to know none of the alternatives.
struct NamedStep {
  Step step;
};

using StepValue =
    std::variant<std::monostate, bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                 std::vector<double>, std::vector<NamedStep>>;

/// An argument has a type or a length that its step cannot take.
struct WrongArgument {
  std::string name;
};

/// Ignores the arguments that the step lacks. Throws WrongArgument, or StepError for a wrong value.
NamedStep make_step(std::string_view name, const std::map<std::string, StepValue>& arguments);

std::vector<std::string> step_names();

}  // namespace pinfeed::vision::detail
