#pragma once

#include <optional>

#include <pinfeed/bench.hpp>

namespace pinfeed::detail {

/// bench(), which measures the step alone only if `step_speed` does not tell it already.
BenchResult run_trial(AnyDataset dataset, const LoaderOptions& options, const BenchOptions& how,
                      std::optional<double> step_speed);
BenchResult run_trial(StreamDataset stream, const LoaderOptions& options, const BenchOptions& how,
                      std::optional<double> step_speed);

}  // namespace pinfeed::detail
