#pragma once

#include <array>
#include <cstdint>
#include <string>

#include <pinfeed/schema.hpp>
#include <pinfeed/vision/transform.hpp>

namespace pinfeed::vision::detail {

/// It may reach past the edges of its image, where the pixels are black.
struct Rect {
  std::int32_t x = 0;
  std::int32_t y = 0;
  std::int32_t width = 0;
  std::int32_t height = 0;
};

/// When RGB becomes Pillow's "L", which is then repeated in every output channel.
enum class GreyStep : std::uint8_t { never, before_resize, after_resize };

/// One pass over an image, which most transforms fold into:
/// orient, crop, resize the crop as a whole image of its own, take a window, flip.
struct ViewPlan {
  /// As EXIF counts, 1 to 8.
  std::uint8_t orientation = 1;
  Interpolation filter = Interpolation::bilinear;
  GreyStep grey = GreyStep::never;
  bool flip_x = false;
  bool flip_y = false;
  /// In the oriented image.
  Rect crop;
  /// Equal to the crop's size where an axis is not resized.
  std::int32_t resized_width = 0;
  std::int32_t resized_height = 0;
  /// In the resized crop. Its size is the output's.
  Rect window;
  /// Where the weights are in the program's tables, for a filter that a GPU cannot weigh itself.
  std::int32_t weights = -1;
};

/// The field that a view's uint8 pixels become.
struct ViewFormat {
  std::string field;
  std::int32_t width = 0;
  std::int32_t height = 0;
  /// 1 or 3.
  std::int32_t channels = 3;
  bool channels_last = false;
  /// uint8 keeps the pixels. The floats are (x / 255 - mean) / std in float32, then rounded.
  DType dtype = DType::float32;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> std{1, 1, 1};
  /// x * (1 / 255) in place of the first division.
  bool by_reciprocal = false;

  Field as_field() const {
    return {field, dtype,
            channels_last ? Shape{height, width, channels} : Shape{channels, height, width}};
  }
};

}  // namespace pinfeed::vision::detail
