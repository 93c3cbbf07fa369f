#pragma once

#include "decode/jpeg/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu {

/// Reads RGB pixels from an image's planes, with libjpeg's "fancy" upsampling of the chroma and
/// its fixed-point colour conversion.
class JpegReader {
 public:
  PINFEED_HD JpegReader(const JpegArgs& args, const JpegWork& image)
      : luma_(args.at<std::uint8_t>(image.plane_at[0])),
        blue_(args.at<std::uint8_t>(image.plane_at[1])),
        red_(args.at<std::uint8_t>(image.plane_at[2])),
        origin_{image.mcus.x * image.header.mcu_width(), image.mcus.y * image.header.mcu_height()},
        luma_pitch_(8 * image.blocks_across(0)),
        chroma_pitch_(8 * image.blocks_across(1)),
        grey_(image.header.component_count == 1),
        half_width_(image.header.components[0].across != image.header.components[1].across),
        half_height_(image.header.components[0].down != image.header.components[1].down),
        // libjpeg only repeats the samples of a halved row that has two or fewer.
        repeat_(half_width_ && image.header.width <= 4),
        last_chroma_{
            smaller((image.header.width - 1 - origin_.x) / 2, chroma_pitch_ - 1),
            smaller((image.header.height - 1 - origin_.y) / 2, 8 * image.blocks_down(1) - 1)} {}

  /// Four pixels in a row. They are in the stored image, and `x` is a multiple of 4.
  PINFEED_HD Words4 quad(int x, int y) const {
    x -= origin_.x;
    y -= origin_.y;
    const auto luma = load<std::uint32_t>(row(luma_, y, luma_pitch_) + x);
    Words4 pixels;
    if (grey_) {
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) pixels[i] = byte_of(luma, i) * 0x010101;
      return pixels;
    }
    const auto [blue, red] = chroma(x, y);
    PINFEED_UNROLL
    for (int i = 0; i < 4; ++i) pixels[i] = to_rgb(byte_of(luma, i), blue[i] - 128, red[i] - 128);
    return pixels;
  }

 private:
  using Four = std::array<int, 4>;
  struct Chroma {
    Four blue;
    Four red;
  };

  PINFEED_HD static const std::uint8_t* row(const std::uint8_t* plane, int y, int pitch) {
    return plane + static_cast<std::ptrdiff_t>(y) * pitch;
  }

  PINFEED_HD static std::uint32_t to_rgb(int luma, int blue, int red) {
    const int base = (luma << 16) + 0x8000;
    return rgb_pixel(clamp_byte((base + 91881 * red) >> 16),
                     clamp_byte((base - 22554 * blue - 46802 * red) >> 16),
                     clamp_byte((base + 116130 * blue) >> 16));
  }

  PINFEED_HD static Four four(const std::uint8_t* samples) {
    const auto word = load<std::uint32_t>(samples);
    return {byte_of(word, 0), byte_of(word, 1), byte_of(word, 2), byte_of(word, 3)};
  }

  /// The two samples under the four pixels from `x`, between their neighbours.
  PINFEED_HD Four around(const std::uint8_t* samples, int x) const {
    const int first = x / 2;
    return {samples[larger(first - 1, 0)], samples[first],
            samples[smaller(first + 1, last_chroma_.x)],
            samples[smaller(first + 2, last_chroma_.x)]};
  }

  /// Each pixel takes three parts of its own sample and one of the nearer neighbour.
  PINFEED_HD static Four widen(const Four& s, int even_bias, int odd_bias, int shift) {
    return {(3 * s[1] + s[0] + even_bias) >> shift, (3 * s[1] + s[2] + odd_bias) >> shift,
            (3 * s[2] + s[1] + even_bias) >> shift, (3 * s[2] + s[3] + odd_bias) >> shift};
  }

  PINFEED_HD static Four blend_rows(const Four& near, const Four& far, int bias, int shift) {
    Four blend;
    PINFEED_UNROLL
    for (int i = 0; i < 4; ++i) blend[i] = (3 * near[i] + far[i] + bias) >> shift;
    return blend;
  }

  /// Both planes are read within one branch, so that their loads overlap.
  template <class Read>
  PINFEED_HD Chroma from_both(const Read& read) const {
    return {read(blue_), read(red_)};
  }

  PINFEED_HD Chroma chroma(int x, int y) const {
    using Plane = const std::uint8_t*;
    const int lower = y & 1;
    const auto near = [&](Plane plane) {
      return row(plane, half_height_ ? y / 2 : y, chroma_pitch_);
    };
    const auto far = [&](Plane plane) {
      return row(plane, clamp_to(y / 2 + 2 * lower - 1, 0, last_chroma_.y), chroma_pitch_);
    };
    if (!half_width_ && !half_height_) return from_both([&](Plane p) { return four(near(p) + x); });
    if (!half_width_) {
      return from_both(
          [&](Plane p) { return blend_rows(four(near(p) + x), four(far(p) + x), 1 + lower, 2); });
    }
    if (repeat_) {
      return from_both([&](Plane p) {
        return Four{near(p)[0], near(p)[0], near(p)[1], near(p)[1]};
      });
    }
    if (!half_height_)
      return from_both([&](Plane p) { return widen(around(near(p), x), 1, 2, 2); });
    return from_both([&](Plane p) {
      return widen(blend_rows(around(near(p), x), around(far(p), x), 0, 0), 8, 7, 4);
    });
  }

  const std::uint8_t* luma_;
  const std::uint8_t* blue_;
  const std::uint8_t* red_;
  /// The image's pixel at the planes' corner.
  Point origin_;
  int luma_pitch_;
  int chroma_pitch_;
  bool grey_;
  bool half_width_;
  bool half_height_;
  bool repeat_;
  /// Along a halved axis, the last sample that both the image and the plane have.
  Point last_chroma_;
};

}  // namespace pinfeed::vision::detail::gpu
