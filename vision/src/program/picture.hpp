#pragma once

#include <cstddef>
#include <cstdint>

#include <pinfeed/vision/image.hpp>

#include "program/geometry.hpp"
#include "program/pixel.hpp"
#include "program/scratch.hpp"

namespace pinfeed::vision::detail {

/// Pillow's conversion, from values in which 255 means no ink.
constexpr Pixel inverted_cmyk_pixel(Pixel cmyk) noexcept {
  const auto lit = [cmyk](int channel) {
    return (channel_of(cmyk, channel) * channel_of(cmyk, 3) + 127U) / 255;
  };
  return rgb_pixel(lit(0), lit(1), lit(2));
}

/// A view of the part of an image that is in memory.
struct Picture {
  /// The top left pixel of `held`.
  Pixel* pixels = nullptr;
  std::ptrdiff_t stride = 0;
  Rect held;
  Size size;

  static Picture allocate(Size size, Scratch<Pixel>& memory) {
    return {memory.take(pixel_count(size)), size.width, whole_rect(size), size};
  }

  Pixel* at(int x, int y) const noexcept { return pixels + (y - held.y) * stride + (x - held.x); }
};

/// Both take whole images.
Image to_image(const Picture& picture, int channels);
Picture to_picture(const Image& image, Scratch<Pixel>& memory);

/// Throws Error unless the sizes and the pixels of `image`, which `subject` names, agree.
void check_consistent(const Image& image, const char* subject);

}  // namespace pinfeed::vision::detail
