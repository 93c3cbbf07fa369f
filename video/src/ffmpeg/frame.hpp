#pragma once

#include <cstdint>

#include "program/geometry.hpp"
#include "program/pixel.hpp"

namespace pinfeed::video::detail {

using vision::Size;
using vision::detail::Pixel;
using vision::detail::Rect;

/// The fixed-point factors with which swscale makes RGB of 8-bit 4:2:0 on x86.
struct ColourMatrix {
  static constexpr int kShift = 13;

  std::int16_t black = 0;
  std::int16_t luma = 0;
  std::int16_t red_by_v = 0;
  std::int16_t green_by_u = 0;
  std::int16_t green_by_v = 0;
  std::int16_t blue_by_u = 0;

  PINFEED_HD Pixel pixel(int y, int u, int v) const {
    const int light = (y - black) * luma >> kShift;
    const auto level = [light](int colour) {
      return static_cast<unsigned>(vision::detail::clamp_to(light + colour, 0, 255));
    };
    u -= 128;
    v -= 128;
    return vision::detail::rgb_pixel(level(v * red_by_v >> kShift),
                                     level((u * green_by_u >> kShift) + (v * green_by_v >> kShift)),
                                     level(u * blue_by_u >> kShift));
  }

  friend bool operator==(const ColourMatrix&, const ColourMatrix&) = default;
};

/// A view of 8-bit 4:2:0, on the host or on a GPU. Its first column is an even one.
struct Planes {
  const std::uint8_t* y = nullptr;
  const std::uint8_t* u = nullptr;
  const std::uint8_t* v = nullptr;
  std::ptrdiff_t luma_stride = 0;
  std::ptrdiff_t chroma_stride = 0;
  /// 2 where U and V alternate in one plane.
  int chroma_step = 1;

  PINFEED_HD std::ptrdiff_t chroma_at(int column, int row) const {
    return (row >> 1) * chroma_stride + std::ptrdiff_t{column >> 1} * chroma_step;
  }
  PINFEED_HD Pixel pixel(const ColourMatrix& matrix, int column, int row) const {
    const std::ptrdiff_t chroma = chroma_at(column, row);
    return matrix.pixel(y[row * luma_stride + column], u[chroma], v[chroma]);
  }
  /// `column` is even. After an odd `row`, only that row may be read.
  Planes from(int column, int row) const {
    const std::ptrdiff_t chroma = chroma_at(column, row);
    return {y + row * luma_stride + column,
            u + chroma,
            v + chroma,
            luma_stride,
            chroma_stride,
            chroma_step};
  }
};

/// `area`, from an even row and column.
constexpr Rect from_even_corner(Rect area) {
  return {area.x & ~1, area.y & ~1, area.width + area.x % 2, area.height + area.y % 2};
}

struct FrameFormat {
  Size size{};
  /// All zero for a frame that only swscale converts.
  ColourMatrix matrix{};

  bool has_matrix() const { return matrix.luma != 0; }
  friend bool operator==(const FrameFormat&, const FrameFormat&) = default;
};

struct Frame {
  std::int64_t tag = 0;
  FrameFormat format{};
  /// Without a matrix, only the first plane is set, and it may hold anything.
  Planes planes{};
  int first_plane_row_bytes = 0;
  /// Its tags for the matrix and the range, as one number.
  int colours = 0;
  /// The decoder has filled in a part from other frames, or has left it out.
  bool is_damaged = false;
};

}  // namespace pinfeed::video::detail
