#include <pinfeed/rng.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace pinfeed {

double Rng::uniform(double low, double high) noexcept {
  const double unit = static_cast<double>((*this)() >> 11) * 0x1p-53;
  const double value = low + (high - low) * unit;
  return low < high ? std::min(value, std::nextafter(high, low)) : value;
}

std::uint64_t Rng::below(std::uint64_t count) noexcept {
  // Lemire's multiply and reject.
  __extension__ using Wide = unsigned __int128;
  for (;;) {
    const Wide product = static_cast<Wide>((*this)()) * count;
    const auto low = static_cast<std::uint64_t>(product);
    if (low >= count || low >= -count % count) return static_cast<std::uint64_t>(product >> 64);
  }
}

double Rng::normal() noexcept {
  const double radius = std::sqrt(-2 * std::log(1 - uniform(0, 1)));
  return radius * std::cos(uniform(0, 2 * std::numbers::pi));
}

}  // namespace pinfeed
