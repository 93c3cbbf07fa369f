#pragma once

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>

#include "program/float_plane.hpp"
#include "program/geometry.hpp"

namespace pinfeed::vision::detail {

/// Where the pixels along one side of a placement go, in elements. For rows of patches the side is
/// cut into runs, and those into groups: position i has three digits, each with its own stride.
struct SideStrides {
  std::array<std::int64_t, 3> strides{};
  /// The bases of the first two digits.
  std::array<std::int32_t, 2> lengths{INT_MAX, INT_MAX};

  PINFEED_HD bool is_straight() const { return lengths[0] == INT_MAX; }
  PINFEED_HD std::int64_t at(int i) const {
    if (is_straight()) return i * strides[0];
    const int run = i / lengths[0];
    return i % lengths[0] * strides[0] + run % lengths[1] * strides[1] +
           run / lengths[1] * strides[2];
  }
};

/// What a placement writes, and so what its values are.
enum class Content : std::uint8_t {
  /// A program's result. The values are 256 elements for each channel, by level.
  pixels,
  /// Two results of one size. The values are 256 x 256 elements, by the first level and then the
  /// partner's, for each channel or once for all.
  pixel_pairs,
  /// The values themselves, row by row, in one channel.
  elements,
  /// The one value, in one channel.
  constant,
  /// A program's result that is a float plane, rounded to `rounding`, in one channel. No values.
  floats,
};

/// Bytes in a table's data.
struct Extent {
  std::uint64_t at = 0;
  std::uint64_t size_bytes = 0;
};

/// Writes a rectangle into a tensor, at any strides.
struct Placement {
  Content content = Content::pixels;
  /// 1, 2, 4 or 8. These three are words since CUDA 13.0 miscompiles a load of five single bytes.
  std::int32_t element_bytes = 1;
  std::int32_t first_channel = 0;
  std::int32_t channels = 1;
  DType rounding = DType::float32;
  std::int32_t program = -1;
  std::int32_t partner = -1;
  /// Of the result. Without one, only its size counts.
  Rect part{};
  std::uint32_t tensor = 0;
  /// Placements of one layer must not overlap. A higher layer overwrites the lower ones.
  std::uint32_t layer = 0;
  /// Of the part's first pixel and channel in the tensor, in elements.
  std::int64_t offset = 0;
  std::int64_t channel_stride = 0;
  SideStrides across{};
  SideStrides down{};
  Extent values{};
  /// An array of Erasure, in the part's coordinates. They come after all layers.
  Extent erasures{};

  PINFEED_HD std::int64_t offset_of(int x, int y) const {
    return offset + across.at(x) + down.at(y);
  }

  /// Whether it writes whole rows of pixels as planes or interleaved, for which there are faster
  /// loops.
  bool is_plain() const {
    const bool is_interleaved = channels == 3 && across.strides[0] == 3 && channel_stride == 1;
    return content == Content::pixels && first_channel == 0 && across.is_straight() &&
           down.is_straight() && (across.strides[0] == 1 || is_interleaved);
  }

  /// For the pixel at (x, y) of the part.
  template <class Element>
  PINFEED_HD void write(Element* to, const Element* table, int x, int y, Pixel pixel,
                        Pixel partners) const {
    constexpr int kPairs = 256 * 256;
    to += offset_of(x, y);
    if (content == Content::floats) {
      *to = static_cast<Element>(rounded_bits(unpack_float(pixel), rounding));
      return;
    }
    for (int c = 0; c < channels; ++c, to += channel_stride) {
      const int level = byte_of(pixel, first_channel + c);
      if (content == Content::pixels) {
        *to = table[256 * c + level];
      } else {
        const int first = values.size_bytes == kPairs * sizeof(Element) ? 0 : kPairs * c;
        *to = table[first + 256 * level + byte_of(partners, first_channel + c)];
      }
    }
  }
};

/// Calls use(Element{}) with the unsigned type of that size.
template <class Use>
PINFEED_HD void with_element(int element_bytes, const Use& use) {
  if (element_bytes == 1) return use(std::uint8_t{});
  if (element_bytes == 2) return use(std::uint16_t{});
  if (element_bytes == 4) return use(std::uint32_t{});
  use(std::uint64_t{});
}

}  // namespace pinfeed::vision::detail
