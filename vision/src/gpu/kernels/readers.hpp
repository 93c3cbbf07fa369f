#pragma once

#include "gpu/kernels/jobs.hpp"

// What kernels read from each other. A reader's quad(x, y) is four pixels in a row, from an x that
// is a multiple of 4.

namespace pinfeed::vision::detail::gpu {

/// Reads a Picture.
class PictureReader {
 public:
  PINFEED_HD PictureReader(const KernelArgs& args, const PassJob& pass)
      : PictureReader(args, pass.source) {}
  PINFEED_HD PictureReader(const KernelArgs& args, const Picture& picture)
      : pixels_(args.at<Pixel>(picture.at)), pitch_(picture.pitch()) {}

  PINFEED_HD Words4 quad(int x, int y) const { return load<Words4>(pixels_ + y * pitch_ + x); }

 private:
  const Pixel* pixels_;
  std::ptrdiff_t pitch_;
};

/// The result of a pass, which it makes as it is read, by the vertical half of the resize.
class ResizedRows {
 public:
  PINFEED_HD ResizedRows(const KernelArgs& args, const PassJob& pass)
      : rows_(args.at<Words4>(pass.narrowed.at)),
        taps_(args.at<Taps>(pass.down.taps_at)),
        weights_(args.at<std::int32_t>(pass.down.weights_at)),
        first_row_(pass.rows.first),
        pitch_(pass.narrowed.pitch() / 4),
        height_(pass.plan.window.height),
        flip_(pass.plan.flip_y),
        grey_(pass.plan.grey == GreyStep::after_resize) {}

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
