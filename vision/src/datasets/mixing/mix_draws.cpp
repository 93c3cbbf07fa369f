#include <pinfeed/detail/mix_draws.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace pinfeed::vision::detail {
namespace {

// Standard libraries differ in the last bit of log, exp and pow. These two series need only
// operations that IEEE 754 specifies.

double series_log2(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  const double z = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int odd = 35; odd > 0; odd -= 2) sum = sum * z * z + 1.0 / odd;
  return exponent + 2 * z * sum * std::numbers::log2e;
}

double series_exp2(double exponent) {
  const double whole = std::floor(exponent);
  const double rest = (exponent - whole) * std::numbers::ln2;
  double sum = 1;
  for (int term = 18; term > 0; --term) sum = 1 + sum * rest / term;
  return std::ldexp(sum, static_cast<int>(whole));
}

/// Beta(alpha, alpha) from a point in the unit disc. Bailey's polar method makes Student's t with
/// 2 alpha degrees of freedom, and (1 + t / sqrt(2 alpha + t^2)) / 2 has this distribution.
double symmetric_beta(Rng& rng, double alpha) {
  for (;;) {
    const double x = rng.uniform(-1, 1);
    const double y = rng.uniform(-1, 1);
    const double radius_squared = x * x + y * y;
    if (radius_squared >= 1 || x == 0) continue;
    const double root = series_exp2(std::max(series_log2(radius_squared) / alpha, -1000.0));
    const double spread = std::max(1 - root, 0.0) * x * x / radius_squared;
    return (1 + std::copysign(std::sqrt(spread / (root + spread)), x)) / 2;
  }
}

}  // namespace

MixDraws draw_mix(const Mixing& mixing, Size image, Rng rng) {
  const bool mixes = rng.uniform(0, 1) < mixing.probability;
  const bool switches = rng.uniform(0, 1) < mixing.switch_probability;
  if (!mixes) return {};
  const bool cuts = mixing.cutmix_alpha > 0 && (mixing.mixup_alpha == 0 || switches);
  const auto lambda =
      static_cast<float>(symmetric_beta(rng, cuts ? mixing.cutmix_alpha : mixing.mixup_alpha));
  if (!cuts) return {MixKind::mixup, lambda};
  return {MixKind::cutmix, lambda, static_cast<int>(rng.below(image.width)),
          static_cast<int>(rng.below(image.height))};
}

}  // namespace pinfeed::vision::detail
