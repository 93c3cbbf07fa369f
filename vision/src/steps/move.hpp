#pragma once

#include "program/ops/pillow/warp_ops.hpp"

namespace pinfeed::vision::detail {

/// One change of an image's geometry, for its mask, boxes and points to repeat.
struct Move {
  enum class Kind { crop, resize, flip, warp };

  Kind kind;
  Size from;
  Size to;
  /// From a place in the result to its source.
  Affine map;
  /// Of a crop that reaches past the edges.
  PaddingMode mode = PaddingMode::constant;
  /// False for a crop whose step has no argument for the fill.
  bool has_fill = true;
  /// Of a resize with Interpolation::nearest_exact.
  bool is_exact = false;

  static Move of_resize(Size from, Size to, bool is_exact = false) {
    return {.kind = Kind::resize,
            .from = from,
            .to = to,
            .map = {1.0 * from.width / to.width, 0, 0, 0, 1.0 * from.height / to.height, 0},
            .is_exact = is_exact};
  }
  static Move of_crop(Size from, Rect rect, PaddingMode mode = PaddingMode::constant,
                      bool has_fill = true) {
    return {Kind::crop, from,    size_of_rect(rect), {1, 0, 1.0 * rect.x, 0, 1, 1.0 * rect.y},
            mode,       has_fill};
  }

  bool keeps_axes() const noexcept { return map[1] == 0 && map[3] == 0; }
};

}  // namespace pinfeed::vision::detail
