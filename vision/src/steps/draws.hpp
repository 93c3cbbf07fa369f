#pragma once

#include <numeric>
#include <span>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

// torchvision's kinds of draws, which it makes in float32.

inline bool chance(Rng& rng, double probability) { return rng.uniform() < probability; }

inline double uniform_float(Rng& rng, std::array<double, 2> bounds) {
  return static_cast<float>(rng.uniform(bounds[0], bounds[1]));
}

/// For a number of which 0 is no change.
inline std::array<double, 2> bounds_of(Spread spread) { return {spread.least, spread.most}; }

/// An index, as likely as its weight. At least one weight is above 0.
inline std::size_t choose_by_weight(Rng& rng, std::span<const double> weights) {
  double left = rng.uniform(0, std::accumulate(weights.begin(), weights.end(), 0.0));
  std::size_t chosen = 0;
  for (std::size_t i = 0; i < weights.size() && left >= 0; ++i) {
    if (weights[i] > 0) chosen = i;
    left -= weights[i];
  }
  return chosen;
}

}  // namespace pinfeed::vision::detail
