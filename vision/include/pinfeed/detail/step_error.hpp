#pragma once

#include <string>
#include <string_view>

#include <pinfeed/error.hpp>
#include <pinfeed/vision/steps.hpp>

namespace pinfeed::vision::detail {

/// A transform cannot work. Its parts are for a caller who names the place in other words.
struct StepError : Error {
  StepError(std::string_view field, std::string_view fault, std::string_view its_step,
            std::string its_cause);

  /// The step's name, or empty if the fault is the whole transform's.
  std::string step;
  /// A sentence that names neither.
  std::string cause;
};

/// Throws StepError if the step's own arguments are wrong, wherever it may stand.
void check_alone(Step step);

}  // namespace pinfeed::vision::detail
