#pragma once

#include <cmath>

#include "program/float_plane.hpp"

// torchvision's colour steps on tensors. On uint8 they truncate, so that a float's last bit often
// decides a level: v2 fuses multiplications and additions where v1 does not.

namespace pinfeed::vision::detail {

PINFEED_HD float float_channel(Pixel pixel, int channel) {
  return static_cast<float>(byte_of(pixel, channel));
}

struct TorchGreyOp {
  bool is_fused;

  PINFEED_HD Pixel pixel(Pixel in) const {
    const float red = 0.2989F * float_channel(in, 0);
    const float green = float_channel(in, 1);
    const float blue = float_channel(in, 2);
    return grey_pixel(to_byte(is_fused ? fmaf(0.114F, blue, fmaf(0.587F, green, red))
                                       : red + 0.587F * green + 0.114F * blue));
  }
};

/// Blends with the other image, or with one float.
struct TorchBlendOp {
  static constexpr bool kIsHeavy = true;
  enum class Form : std::uint8_t { plain, fused, difference };

  Form form;
  bool other_is_float;
  float own_share;
  float other_share;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel own = image.at(x, y);
    const Pixel others = image.other().nearest(x, y);
    return make_pixel([&](int c) {
      const float level = float_channel(own, c);
      const float other = other_is_float ? unpack_float(others) : float_channel(others, c);
      if (form == Form::plain) return to_byte(own_share * level + other_share * other);
      return to_byte(form == Form::fused ? fmaf(other_share, other, own_share * level)
                                         : fmaf(other_share, other - level, level));
    });
  }
};

/// A colour whose hue has been turned.
class TurnedHue {
 public:
  /// `turns` is from -0.5 to 0.5.
  PINFEED_HD TurnedHue(float red, float green, float blue, float turns)
      : most_(larger(red, larger(green, blue))),
        range_(most_ - smaller(red, smaller(green, blue))) {
    const float pull = red == most_ ? green - blue : green == most_ ? blue - red : red - green;
    const float start = red == most_ ? 6.0F : green == most_ ? 8.0F : 10.0F;
    sixths_ = start + (range_ > 0 ? pull / range_ : 0) + 6 * turns;
  }

  /// All but the largest are clamped to `white`.
  PINFEED_HD float channel(int number, float white) const {
    float place = sixths_ + static_cast<float>(5 - 2 * number);
    place -= 6 * floorf(place * (1.0F / 6));
    const float drop = smaller(smaller(place, 4 - place), 1.0F);
    return drop > 0 ? smaller(larger(most_ - range_ * drop, 0.0F), white) : most_;
  }

 private:
  float most_;
  float range_;
  float sixths_;
};

struct TorchHueOp {
  static constexpr bool kIsHeavy = true;
  float turns;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel in = image.at(x, y);
    const TurnedHue colour(float_channel(in, 0), float_channel(in, 1), float_channel(in, 2), turns);
    return make_pixel([&](int c) { return to_byte(colour.channel(c, 255) * (255.999F / 255)); });
  }
};

/// Makes one float plane. It reads the red plane with the green one below it, and blue as the
/// other.
struct FloatHueOp {
  static constexpr bool kIsHeavy = true;
  Size size;
  int channel;
  float turns;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const TurnedHue colour(unpack_float(image.at(x, y)), unpack_float(image.at(x, y + size.height)),
                           unpack_float(image.other().at(x, y)), turns);
    return pack_float(colour.channel(channel, 1));
  }
};

}  // namespace pinfeed::vision::detail
