#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <pinfeed/vision/image.hpp>
#include <pinfeed/vision/transform.hpp>

#include "cpu/scratch.hpp"
#include "ops/pixel.hpp"
#include "ops/view_plan.hpp"

namespace pinfeed::vision::detail {

/// Of a file, and of a size in a transform. It keeps all sums of coordinates within 32 bits.
inline constexpr int kMaxSide = 1 << 20;

/// Pillow's conversion, from values in which 255 means no ink.
constexpr Pixel inverted_cmyk_pixel(Pixel cmyk) noexcept {
  const auto lit = [cmyk](int channel) {
    return (channel_of(cmyk, channel) * channel_of(cmyk, 3) + 127U) / 255;
  };
  return rgb_pixel(lit(0), lit(1), lit(2));
}

constexpr std::size_t pixel_count(Size size) noexcept {
  return static_cast<std::size_t>(size.width) * static_cast<std::size_t>(size.height);
}
constexpr Size size_of_rect(const Rect& rect) noexcept { return {rect.height, rect.width}; }
constexpr Rect whole_rect(Size size) noexcept { return {0, 0, size.width, size.height}; }
constexpr bool is_empty_rect(const Rect& rect) noexcept {
  return rect.width <= 0 || rect.height <= 0;
}

constexpr Rect overlap_of(const Rect& a, const Rect& b) noexcept {
  const int x = std::max(a.x, b.x);
  const int y = std::max(a.y, b.y);
  const Rect both{x, y, std::min(a.x + a.width, b.x + b.width) - x,
                  std::min(a.y + a.height, b.y + b.height) - y};
  return is_empty_rect(both) ? Rect{} : both;
}

constexpr Rect bounds_of(const Rect& a, const Rect& b) noexcept {
  if (is_empty_rect(a)) return b;
  if (is_empty_rect(b)) return a;
  const int x = std::min(a.x, b.x);
  const int y = std::min(a.y, b.y);
  return {x, y, std::max(a.x + a.width, b.x + b.width) - x,
          std::max(a.y + a.height, b.y + b.height) - y};
}

/// A view of the part of an image that is in memory.
struct Raster {
  /// The top left pixel of `held`.
  Pixel* pixels = nullptr;
  std::ptrdiff_t stride = 0;
  Rect held;
  Size size;

  static Raster allocate(Size size, Scratch<Pixel>& memory) {
    return {memory.take(pixel_count(size)), size.width, whole_rect(size), size};
  }

  Pixel* at(int x, int y) const noexcept { return pixels + (y - held.y) * stride + (x - held.x); }
};

/// Both take whole images.
Image to_image(const Raster& raster, int channels);
Raster to_raster(const Image& image, Scratch<Pixel>& memory);

/// Throws Error unless the sizes and the pixels of `image`, which `subject` names, agree.
void check_consistent(const Image& image, const char* subject);

}  // namespace pinfeed::vision::detail
