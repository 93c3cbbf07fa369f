#pragma once

#include "program/ops/pillow/resample_op.hpp"
#include "program/pixel.hpp"

namespace pinfeed::vision::detail {

/// Where `at`, which may lie anywhere, reads an axis of `length` pixels. Not for a constant border.
PINFEED_HD int fold_into(int at, int length, PaddingMode mode) {
  if (at >= 0 && at < length) return at;
  if (mode == PaddingMode::edge || length == 1) return clamp_to(at, 0, length - 1);
  const int repeats_last = mode == PaddingMode::symmetric ? 1 : 0;
  const int period = 2 * (length - 1 + repeats_last);
  const int phase = (at % period + period) % period;
  return phase < length ? phase : period - repeats_last - phase;
}

/// Cuts out a window that reaches past the edges.
struct PadOp {
  Size size;
  int left;
  int top;
  PaddingMode mode;
  Pixel fill;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    x += left;
    y += top;
    if (mode == PaddingMode::constant) return image.holds(x, y) ? image.at(x, y) : fill;
    return image.at(fold_into(x, image.width, mode), fold_into(y, image.height, mode));
  }
};

/// Lays the program's second input over the image.
struct PasteOp {
  int left;
  int top;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const PixelGrid piece = image.other();
    return piece.holds(x - left, y - top) ? piece.at(x - left, y - top) : image.at(x, y);
  }
};

/// Lays the image and the program's second input on a new one, side by side or one below the other.
struct JoinOp {
  Size size;
  /// Where the image goes.
  int left = 0;
  int top = 0;
  bool is_stacked = false;
  /// How much lower the second lies, if it is beside the image.
  int drop = 0;
  Pixel fill = 0;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    x -= left;
    y -= top;
    if (image.holds(x, y)) return image.at(x, y);
    x -= is_stacked ? 0 : image.width;
    y -= is_stacked ? image.height : drop;
    return image.other().holds(x, y) ? image.other().at(x, y) : fill;
  }
};

/// Erasing that comes before other work on the pixels.
struct FillOp {
  Rect rect;
  Pixel fill;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const bool inside =
        x >= rect.x && x < rect.x + rect.width && y >= rect.y && y < rect.y + rect.height;
    return inside ? fill : image.at(x, y);
  }
};

}  // namespace pinfeed::vision::detail
