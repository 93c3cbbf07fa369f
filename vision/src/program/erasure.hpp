#pragma once

#include "program/placement.hpp"
#include "program/rounding.hpp"

namespace pinfeed::vision::detail {

/// Standard normal noise that is the same on the host and on a GPU, whose logarithms differ.
class NoiseTable {
 public:
  /// Made at the first call.
  static const NoiseTable& get();

  /// From the lowest 21 bits: a sign, and a place in one tail.
  PINFEED_HD float value(std::uint64_t bits) const {
    // As a float's bits, the place counts ever finer towards the end of the tail.
    const auto odd = static_cast<float>(static_cast<std::uint32_t>(bits & 0x1fffff) | 1);
    const std::uint32_t place = bits_of(odd) - kBitsOfOne;
    const std::uint32_t entry = place >> kFractionBits;
    const float fraction = static_cast<float>(place % (1U << kFractionBits)) / (1 << kFractionBits);
    const float size = sizes_[entry] + (sizes_[entry + 1] - sizes_[entry]) * fraction;
    return bits % 2 == 0 ? size : -size;
  }

 private:
  static constexpr std::uint32_t kBitsOfOne = 0x3f800000;
  /// Leaves 16 entries for each halving of the tail, between which a line is right to 0.0002.
  static constexpr int kFractionBits = 19;

  std::array<float, 21 * 16 + 1> sizes_{};
};

/// A rectangle that is overwritten in the finished floats.
struct Erasure {
  Rect rect;
  std::array<float, 3> value{};
  /// In place of the value.
  bool has_noise = false;
  /// Whether Normalize comes after it.
  bool is_normalised = false;
  std::uint64_t seed = 0;
  // Those of the view.
  DType dtype = DType::float32;
  std::array<float, 3> mean{};
  std::array<float, 3> std{};

  PINFEED_HD int pixels() const { return rect.width * rect.height; }

  /// Writes one of its pixels.
  PINFEED_HD void write(int pixel, const Placement& place, const NoiseTable& noise,
                        void* tensor) const {
    const std::int64_t at =
        place.offset_of(rect.x + pixel % rect.width, rect.y + pixel / rect.width);
    const std::uint64_t bits = has_noise ? Rng(seed + pixel)() : 0;
    PINFEED_UNROLL
    for (int c = 0; c < 3; ++c) {
      if (c == place.channels) break;
      float x = has_noise ? noise.value(bits >> 21 * c) : value[c];
      if (is_normalised) x = (x - mean[c]) / std[c];
      store_rounded(tensor, at + c * place.channel_stride, x, dtype);
    }
  }
};

}  // namespace pinfeed::vision::detail
