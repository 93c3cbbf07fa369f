#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <pinfeed/vision/steps.hpp>

namespace pinfeed::vision::detail {

/// Of a file, and of a size in a transform. It keeps all sums of coordinates within 32 bits.
inline constexpr int kMaxSide = 1 << 20;

struct Point {
  int x = 0;
  int y = 0;
};

/// It may reach past the edges of its image, where the pixels are black.
struct Rect {
  std::int32_t x = 0;
  std::int32_t y = 0;
  std::int32_t width = 0;
  std::int32_t height = 0;
};

constexpr std::size_t pixel_count(Size size) noexcept {
  return static_cast<std::size_t>(size.width) * static_cast<std::size_t>(size.height);
}
constexpr Size size_of_rect(const Rect& rect) noexcept { return {rect.height, rect.width}; }
constexpr Rect whole_rect(Size size) noexcept { return {0, 0, size.width, size.height}; }
constexpr bool is_empty_rect(const Rect& rect) noexcept {
  return rect.width <= 0 || rect.height <= 0;
}

constexpr Rect shifted_rect(const Rect& rect, int right, int down) noexcept {
  return {rect.x + right, rect.y + down, rect.width, rect.height};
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

}  // namespace pinfeed::vision::detail
