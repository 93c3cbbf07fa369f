#pragma once

#include "program/pixel.hpp"

// Operations that are a table: each level of a channel becomes another.

namespace pinfeed::vision::detail {

/// What an operation must know of the whole image before it can start.
enum class Needs : std::uint8_t { nothing, grey_sum, histogram };

struct Statistics {
  /// By channel: how many pixels are below each level, and below 256.
  std::array<std::array<std::uint32_t, 257>, 3> below;
  std::uint64_t grey_sum;
  std::uint64_t pixels;

  /// The level of the pixel that has `rank` others before it, in rising order.
  PINFEED_HD int level_of_rank(int channel, std::uint64_t rank) const {
    int level = 0;
    for (int step = 128; step > 0; step /= 2)
      level += below[channel][level + step] <= rank ? step : 0;
    return level;
  }
};

struct BrightnessOp {
  static constexpr Needs kNeeds = Needs::nothing;
  float factor;

  PINFEED_HD int level(int v, int /*channel*/, const Statistics& /*image*/) const {
    return blend(0, v, factor);
  }
};

struct ContrastOp {
  static constexpr Needs kNeeds = Needs::grey_sum;
  float factor;

  PINFEED_HD int level(int v, int /*channel*/, const Statistics& image) const {
    return blend(static_cast<int>((2 * image.grey_sum + image.pixels) / (2 * image.pixels)), v,
                 factor);
  }
};

struct PosterizeOp {
  static constexpr Needs kNeeds = Needs::nothing;
  int bits;

  PINFEED_HD int level(int v, int /*channel*/, const Statistics& /*image*/) const {
    return v & 0xff00 >> bits;
  }
};

/// With a threshold of 0 it inverts.
struct SolarizeOp {
  static constexpr Needs kNeeds = Needs::nothing;
  int threshold;

  PINFEED_HD int level(int v, int /*channel*/, const Statistics& /*image*/) const {
    return v < threshold ? v : 255 - v;
  }
};

/// timm's. The amount is at most 128.
struct SolarizeAddOp {
  static constexpr Needs kNeeds = Needs::nothing;
  int amount;

  PINFEED_HD int level(int v, int /*channel*/, const Statistics& /*image*/) const {
    return v < 128 ? v + amount : v;
  }
};

struct AutocontrastOp {
  static constexpr Needs kNeeds = Needs::histogram;

  PINFEED_HD static int level(int v, int channel, const Statistics& image) {
    const int lowest = image.level_of_rank(channel, 0);
    const int highest = image.level_of_rank(channel, image.pixels - 1);
    if (lowest == highest) return v;
    // Taking `scale` out of the difference would round differently.
    const double scale = 255.0 / (highest - lowest);
    return to_byte(v * scale - lowest * scale);
  }
};

struct EqualizeOp {
  static constexpr Needs kNeeds = Needs::histogram;

  PINFEED_HD static int level(int v, int channel, const Statistics& image) {
    const auto& below = image.below[channel];
    const std::uint32_t step = below[image.level_of_rank(channel, image.pixels - 1)] / 255;
    return step == 0 ? v : static_cast<int>(smaller((step / 2 + below[v]) / step, 255U));
  }
};

}  // namespace pinfeed::vision::detail
