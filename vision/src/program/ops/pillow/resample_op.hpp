#pragma once

#include <cstdint>

#include "program/geometry.hpp"

namespace pinfeed::vision::detail {

/// When RGB becomes Pillow's "L", which is then repeated in every output channel.
enum class GreyAt : std::uint8_t { never, before_resize, after_resize };

/// One axis of the box of Pillow's resize, whose filter also reads past it. By default the whole.
struct AxisPart {
  float begin = 0;
  float end = 0;

  constexpr bool is_whole() const { return end == 0; }
};

/// The operation that most steps fold into:
/// orient, crop, resize the crop as a whole image of its own, take a window, flip.
struct ResampleOp {
  /// As EXIF counts, 1 to 8.
  std::uint8_t orientation = 1;
  Interpolation filter = Interpolation::bilinear;
  GreyAt grey = GreyAt::never;
  bool flip_x = false;
  bool flip_y = false;
  Arithmetic arithmetic = Arithmetic::pillow_12;
  /// In the oriented image.
  Rect crop;
  /// Equal to the crop's size where an axis is not resized.
  std::int32_t resized_width = 0;
  std::int32_t resized_height = 0;
  AxisPart part_across{};
  AxisPart part_down{};
  /// In the resized crop. Its size is the output's.
  Rect window;
  /// Where the weights are in the program's tables, for a filter that a GPU cannot weigh itself.
  std::int32_t weights = -1;
};

}  // namespace pinfeed::vision::detail
