#pragma once

#include <cstdint>

#include "program/geometry.hpp"

namespace pinfeed::vision::detail {

/// An EXIF orientation as what is done to the stored image: transpose it, then mirror it.
struct Orientation {
  bool transposed = false;
  bool mirror_x = false;
  bool mirror_y = false;

  static constexpr Orientation from_exif(int tag) noexcept {
    const int mirrors = (tag - 1) % 4;
    return {tag > 4, mirrors == 1 || mirrors == 2, mirrors >= 2};
  }

  constexpr std::uint8_t exif() const noexcept {
    const int mirrors = mirror_y ? (mirror_x ? 2 : 3) : (mirror_x ? 1 : 0);
    return static_cast<std::uint8_t>(1 + mirrors + (transposed ? 4 : 0));
  }

  constexpr Size turned(Size stored) const noexcept {
    return transposed ? Size(stored.width, stored.height) : stored;
  }

  /// Where `rect` of the turned image lies in the stored one.
  constexpr Rect to_stored(Rect rect, Size stored) const noexcept {
    if (mirror_x) rect.x = turned(stored).width - rect.x - rect.width;
    if (mirror_y) rect.y = turned(stored).height - rect.y - rect.height;
    return transposed ? Rect{rect.y, rect.x, rect.height, rect.width} : rect;
  }
};

}  // namespace pinfeed::vision::detail
