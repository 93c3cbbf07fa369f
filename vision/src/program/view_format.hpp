#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <pinfeed/schema.hpp>

#include "program/placement.hpp"

namespace pinfeed::vision::detail {

/// The field that a view's uint8 pixels become.
struct ViewFormat {
  std::string field;
  /// Both are 0 if they depend on the image.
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
  Collate collate = Collate::pad;
  std::int32_t size_divisible = 1;
  /// A mask has no dimension for its one channel.
  bool is_mask = false;
  /// Of a mask. An image is padded with zeros.
  std::uint8_t fill = 0;

  /// Whether the field's shape is known only for a batch.
  bool varies() const { return width == 0 || collate != Collate::pad || size_divisible != 1; }
  Shape shape_for(Size size) const {
    if (is_mask) return {size.height, size.width};
    return channels_last ? Shape{size.height, size.width, channels}
                         : Shape{channels, size.height, size.width};
  }
  Field as_field() const {
    return {field, dtype, shape_for(varies() ? Size(variable) : Size(height, width)), collate,
            static_cast<double>(fill)};
  }

  /// The element that each level of each channel becomes.
  std::vector<std::byte> levels() const;
  /// Of a whole image that fills its tensor.
  Placement placement(Size size) const;
};

}  // namespace pinfeed::vision::detail
