#include "program/erasure.hpp"

#include <cmath>
#include <numbers>

namespace pinfeed::vision::detail {

const NoiseTable& NoiseTable::get() {
  static const NoiseTable table = [] {
    NoiseTable made;
    for (std::uint32_t entry = 0; entry < made.sizes_.size(); ++entry) {
      const double both_tails =
          std::bit_cast<float>(kBitsOfOne + (entry << kFractionBits)) * 0x1p-21;
      double size = 0;
      for (int bit = 2; bit > -30; --bit) {
        const double larger_size = size + std::ldexp(1.0, bit);
        if (std::erfc(larger_size / std::numbers::sqrt2) >= both_tails) size = larger_size;
      }
      made.sizes_[entry] = static_cast<float>(size);
    }
    return made;
  }();
  return table;
}

}  // namespace pinfeed::vision::detail
