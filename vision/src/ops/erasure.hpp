#pragma once

#include "ops/rounding.hpp"
#include "ops/view_plan.hpp"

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

/// One row of an output field.
struct ElementFormat {
  std::int32_t width = 0;
  std::int32_t height = 0;
  std::int32_t channels = 0;
  DType dtype = DType::uint8;
  bool channels_last = false;
  std::array<float, 3> mean{};
  std::array<float, 3> std{};
  NoiseTable noise{};

  static ElementFormat of(const ViewFormat& view) {
    return {view.width,         view.height, view.channels, view.dtype,
            view.channels_last, view.mean,   view.std,      NoiseTable::get()};
  }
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

  PINFEED_HD int pixels() const { return rect.width * rect.height; }

  /// Writes one of its pixels into a row of the field.
  PINFEED_HD void write(int pixel, const ElementFormat& format, void* row) const {
    const std::size_t at =
        std::size_t{1} * (rect.y + pixel / rect.width) * format.width + rect.x + pixel % rect.width;
    const std::uint64_t bits = has_noise ? Rng(seed + pixel)() : 0;
    PINFEED_UNROLL
    for (int c = 0; c < 3; ++c) {
      if (c == format.channels) break;
      float x = has_noise ? format.noise.value(bits >> 21 * c) : value[c];
      if (is_normalised) x = (x - format.mean[c]) / format.std[c];
      const std::size_t element = format.channels_last
                                      ? at * format.channels + c
                                      : at + std::size_t{1} * c * format.width * format.height;
      store_rounded(row, element, x, format.dtype);
    }
  }
};

}  // namespace pinfeed::vision::detail
