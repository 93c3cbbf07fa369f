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

  /// The element that each level of each channel becomes.
  std::vector<std::byte> levels() const;
  /// Of a whole image of `size`, at the start of a row that has room for one of `room`.
  Placement placement(Size size, Size room) const;
};

}  // namespace pinfeed::vision::detail
