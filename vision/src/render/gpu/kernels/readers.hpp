#pragma once

#include "render/gpu/kernels/work.hpp"

// What kernels read from each other. A reader's quad(x, y) is four pixels in a row, from an x that
// is a multiple of 4.

namespace pinfeed::vision::detail::gpu {

/// Reads a DevicePicture.
class PictureReader {
 public:
  PINFEED_HD PictureReader(const KernelArgs& args, const DevicePicture& picture, Point origin = {})
      : pixels_(picture.pixels(args)),
        pitch_(picture.pitch()),
        first_(origin.y * pitch_ + origin.x) {}

  PINFEED_HD Words4 quad(int x, int y) const {
    return load<Words4>(pixels_ + (y * pitch_ + x - first_));
  }

 private:
  const Pixel* pixels_;
  std::ptrdiff_t pitch_;
  std::ptrdiff_t first_;
};

/// The result of a resample, which it makes as it is read, by the vertical half of the resize.
class ResizedRows {
 public:
  PINFEED_HD ResizedRows(const KernelArgs& args, const ResampleWork& work)
      : rows_(args.at<Words4>(work.narrowed.at)),
        taps_(args.at<Taps>(work.down.taps_at)),
        weights_(args.at<std::int32_t>(work.down.weights_at)),
        first_row_(work.rows.first),
        pitch_(work.narrowed.pitch() / 4),
        height_(work.op.window.height),
        flip_(work.op.flip_y),
        grey_(work.op.grey == GreyAt::after_resize) {}

  PINFEED_HD Words4 quad(int x, int y) const {
    if (flip_) y = height_ - 1 - y;
    const Taps taps = taps_[y];
    std::array<PixelSum, 4> sums;
    for (int tap = 0; tap < taps.count; ++tap) {
      const Words4 pixels = rows_[std::ptrdiff_t{taps.first - first_row_ + tap} * pitch_ + x / 4];
      const int weight = weights_[tap * height_ + y];
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) sums[i].add(pixels[i], weight);
    }
    Words4 pixels;
    PINFEED_UNROLL
    for (int i = 0; i < 4; ++i) pixels[i] = sums[i].pixel();
    if (grey_) {
      PINFEED_UNROLL
      for (int i = 0; i < 4; ++i) pixels[i] = to_grey(pixels[i]);
    }
    return pixels;
  }

 private:
  const Words4* rows_;
  const Taps* taps_;
  const std::int32_t* weights_;
  int first_row_;
  int pitch_;
  int height_;
  bool flip_;
  bool grey_;
};

}  // namespace pinfeed::vision::detail::gpu
