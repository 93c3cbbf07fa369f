#pragma once

#include <functional>

#include <pinfeed/batch.hpp>

#include "flags.hpp"

namespace pinfeed::cli {

/// --step-ms: a training step that only takes time.
struct StandInStep {
  double milliseconds = 0;

  void declare(Flags& flags);
  /// It occupies the batch's GPU, or sleeps for a batch on the host. Empty for a time of 0.
  std::function<void(const Batch&)> make() const;
};

}  // namespace pinfeed::cli
