#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "program/program.hpp"

namespace pinfeed::vision::detail {

/// Pillow's map for the nearest filter, with 16 bits of fraction. Throws SampleError past its
/// range.
std::array<std::uint32_t, 6> fixed_point_map(const Affine& map, Size from, Size to);

/// Where `rect` of a mirrored image lies in the image itself.
Rect mirrored_rect(Rect rect, Size image, bool horizontally, bool vertically);

/// Folds calls on an image into as few operations as give the same bytes. Most chains need one. It
/// never sees a pixel, and uses its memory again for the next program. Throws SampleError for an
/// image on the way that is over the limit.
class ProgramBuilder {
 public:
  void limit_pixels(std::size_t max_pixels) noexcept { max_pixels_ = max_pixels; }
  /// `orientation` is applied first, as EXIF counts.
  void start_from_source(Size stored, std::uint8_t orientation = 1);
  /// From another program's result. From nothing, a crop of the size 0 makes a plain canvas.
  void start_from_result(Size size);
  /// Valid until the next start.
  Program finish();

  /// Of the image after the calls so far.
  Size size() const noexcept { return size_; }

  /// `rect` may reach past the edges.
  void crop(Rect rect, Pixel fill = 0, PaddingMode mode = PaddingMode::constant);
  /// torch has only the bilinear, bicubic and nearest filters. Parts are for Pillow's other
  /// filters.
  void resize(Size size, Interpolation filter, Arithmetic arithmetic, AxisPart across = {},
              AxisPart down = {});
  void flip(bool horizontally, bool vertically);
  /// Swaps the axes.
  void transpose();
  void make_grey();
  void warp(const Affine& map, Size size, Interpolation filter, Pixel fill);
  /// For any but a ResampleOp.
  void add(const Operation& operation);
  /// Returns where they are in the tables.
  int add_table(std::span<const std::int32_t> values);
  /// For an image that is about to be held as it is now.
  void check_intermediate() const;

 private:
  /// The last operation, while further calls can be folded into it.
  ResampleOp& open_resample();
  void close_resample();
  void crop_with_black(Rect rect);
  void resize_as_opencv(Size size);
  int list_sources(double start, double step, int count);
  void check_resized_rows(const ResampleOp& op) const;
  void turn_window_into_crop(ResampleOp& op) const;

  std::vector<Operation> operations_;
  std::vector<std::int32_t> tables_;
  std::size_t max_pixels_ = SIZE_MAX;
  Size size_;

  // Of the open ResampleOp.
  bool is_open_ = false;
  bool resized_ = false;
  Size input_size_;
};

}  // namespace pinfeed::vision::detail
