#include "program/program_builder.hpp"

#include <fmt/core.h>

#include <utility>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/error.hpp>

#include "program/ops/opencv/resize.hpp"
#include "program/ops/pillow/resize_axis.hpp"
#include "program/orientation.hpp"

namespace pinfeed::vision::detail {
namespace {

/// Whether `inner`, counted from the start of `outer`, would bring back pixels of an axis of
/// `length` that `outer` has cut off. They must be black instead.
bool regains_pixels(int inner, int inner_length, int outer, int outer_length, int length) {
  return (inner < 0 && outer > 0) ||
         (inner + inner_length > outer_length && outer + outer_length < length);
}

/// Pillow shrinks a tall image vertically first, which rounds differently. That takes two
/// operations. Its nearest filter has no rounding, and does it only so as not to widen a sliver.
bool goes_down_first(Size from, Size to, Interpolation filter, Arithmetic arithmetic) {
  const std::int64_t rows_lost = from.height - to.height;
  const std::int64_t columns_lost = from.width - to.width;
  if (rows_lost <= 0 || is_torch(arithmetic)) return false;
  return arithmetic == Arithmetic::pillow_13 && filter != Interpolation::nearest
             ? rows_lost > 2 * columns_lost
             : from.height > std::int64_t{100} * from.width;
}

}  // namespace

Rect mirrored_rect(Rect rect, Size image, bool horizontally, bool vertically) {
  return Orientation{false, horizontally, vertically}.to_stored(rect, image);
}

std::array<std::uint32_t, 6> fixed_point_map(const Affine& map, Size from, Size to) {
  const auto [a, b, c, d, e, f] = map;
  for (const int x : {0, to.width}) {
    for (const int y : {0, to.height}) {
      if (std::fabs(x * a + y * b + c) < 32768 && std::fabs(x * d + y * e + f) < 32768) continue;
      throw SampleError(fmt::format(
          "rotating or shearing this image of {} x {} pixels reaches past 32768, the limit of the "
          "nearest filter.\n  Resize it first or, unless it has a mask, choose bilinear.",
          from.width, from.height));
    }
  }
  const auto fixed = [](double value) {
    return static_cast<std::uint32_t>(std::llrint(std::floor(value * 65536 + 0.5)));
  };
  return {fixed(a), fixed(b), fixed(c + a * 0.5 + b * 0.5),
          fixed(d), fixed(e), fixed(f + d * 0.5 + e * 0.5)};
}

void ProgramBuilder::start_from_source(Size stored, std::uint8_t orientation) {
  start_from_result(Orientation::from_exif(orientation).turned(stored));
  open_resample().orientation = orientation;
}

void ProgramBuilder::start_from_result(Size size) {
  size_ = size;
  operations_.clear();
  tables_.clear();
  is_open_ = resized_ = false;
}

Program ProgramBuilder::finish() {
  close_resample();
  return {size_, operations_, tables_};
}

int ProgramBuilder::add_table(std::span<const std::int32_t> values) {
  tables_.insert(tables_.end(), values.begin(), values.end());
  return static_cast<int>(tables_.size() - values.size());
}

void ProgramBuilder::add(const Operation& operation) {
  close_resample();
  check_intermediate();
  operations_.push_back(operation);
  size_ = size_after(operation, size_);
}

void ProgramBuilder::warp(const Affine& map, Size size, Interpolation filter, Pixel fill) {
  // Before the lists of sources, which are as long as its sides.
  check_intermediate();
  if (filter != Interpolation::nearest) {
    return add(FilteredWarpOp{size, map, filter == Interpolation::bicubic, fill});
  }
  const auto [a, b, c, d, e, f] = map;
  if (b == 0 && d == 0) {
    const int columns = list_sources(c + a * 0.5, a, size.width);
    list_sources(f + e * 0.5, e, size.height);
    return add(ListedWarpOp{size, columns, fill});
  }
  add(NearestWarpOp{size, fixed_point_map(map, size_, size), fill});
}

int ProgramBuilder::list_sources(double start, double step, int count) {
  for (int i = 0; i < count; ++i, start += step) {
    tables_.push_back(start >= 0 && start < kMaxSide ? static_cast<int>(start) : -1);
  }
  return static_cast<int>(tables_.size()) - count;
}

void ProgramBuilder::flip(bool horizontally, bool vertically) {
  ResampleOp& op = open_resample();
  op.flip_x = op.flip_x != horizontally;
  op.flip_y = op.flip_y != vertically;
}

void ProgramBuilder::transpose() {
  if (resized_) close_resample();
  ResampleOp& op = open_resample();
  const Orientation turn = Orientation::from_exif(op.orientation);
  op.orientation = Orientation{!turn.transposed, turn.mirror_y, turn.mirror_x}.exif();
  for (Rect* rect : {&op.crop, &op.window}) *rect = {rect->y, rect->x, rect->height, rect->width};
  for (Size* size : {&size_, &input_size_}) std::swap(size->width, size->height);
  std::swap(op.resized_width, op.resized_height);
  std::swap(op.flip_x, op.flip_y);
}

void ProgramBuilder::make_grey() {
  if (!is_open_) return add(SaturationOp{0});
  ResampleOp& op = open_resample();
  if (op.grey != GreyAt::never) return;
  op.grey = resized_ ? GreyAt::after_resize : GreyAt::before_resize;
}

void ProgramBuilder::crop(Rect rect, Pixel fill, PaddingMode mode) {
  const Size size = size_of_rect(rect);
  const Rect inside = overlap_of(rect, whole_rect(size_));
  const bool pads = size_of_rect(inside) != size;
  if (!pads && size == size_) return;
  if (auto* earlier = operations_.empty() ? nullptr : std::get_if<PadOp>(&operations_.back());
      earlier != nullptr && !pads) {
    earlier->left += rect.x;
    earlier->top += rect.y;
    earlier->size = size_ = size;
    return;
  }
  if (!pads || (mode == PaddingMode::constant && fill == 0 && pixel_count(size_) > 0))
    return crop_with_black(rect);
  if (mode == PaddingMode::constant && is_open_ && !is_empty_rect(inside)) {
    crop_with_black(inside);
    rect.x -= inside.x;
    rect.y -= inside.y;
  }
  add(PadOp{size, rect.x, rect.y, mode, fill});
}

void ProgramBuilder::crop_with_black(Rect rect) {
  ResampleOp& op = open_resample();
  const Rect inner = mirrored_rect(rect, size_, op.flip_x, op.flip_y);
  Rect& window = op.window;
  if (regains_pixels(inner.x, inner.width, window.x, window.width, op.resized_width) ||
      regains_pixels(inner.y, inner.height, window.y, window.height, op.resized_height)) {
    close_resample();
    open_resample().window = rect;
  } else {
    window = {window.x + inner.x, window.y + inner.y, inner.width, inner.height};
  }
  size_ = size_of_rect(rect);
}

void ProgramBuilder::resize(Size size, Interpolation filter, Arithmetic arithmetic, AxisPart across,
                            AxisPart down) {
  if (arithmetic == Arithmetic::opencv) return resize_as_opencv(size);
  if (filter == Interpolation::nearest_exact && !is_torch(arithmetic))
    filter = Interpolation::nearest;
  while (size_ != size || !across.is_whole() || !down.is_whole()) {
    if (resized_) close_resample();
    ResampleOp& op = open_resample();
    // A black border becomes pixels here.
    if (size_.width > input_size_.width || size_.height > input_size_.height) check_intermediate();

    // Rounded weights are not quite symmetric, so an earlier flip must stay before the resize.
    Orientation turn = Orientation::from_exif(op.orientation);
    turn.mirror_x = turn.mirror_x != op.flip_x;
    turn.mirror_y = turn.mirror_y != op.flip_y;
    op.orientation = turn.exif();
    op.window = mirrored_rect(op.window, input_size_, op.flip_x, op.flip_y);
    op.flip_x = op.flip_y = false;
    turn_window_into_crop(op);

    const bool splits = goes_down_first(size_, size, filter, arithmetic);
    size_ = splits ? Size(size.height, size_.width) : size;
    op.part_down = std::exchange(down, {});
    if (!splits) op.part_across = std::exchange(across, {});
    // torch's weights depend on the whole of each side, however little of it is kept.
    if (is_torch(arithmetic) && std::max(size.width, size.height) > kMaxSide) check_intermediate();
    resized_ = true;
    op.filter = filter;
    op.arithmetic = arithmetic;
    op.resized_width = size_.width;
    op.resized_height = size_.height;
    op.window = whole_rect(size_);
  }
}

void ProgramBuilder::resize_as_opencv(Size size) {
  if (size == size_) return;
  // No later crop is folded into it, so the whole result is held.
  const Size from = std::exchange(size_, size);
  check_intermediate();
  size_ = from;
  const opencv::Resize call(from, size, opencv::Resize::Filter::linear);
  crop(call.reach(whole_rect(size)));
  call.add_to(*this, whole_rect(size));
}

ResampleOp& ProgramBuilder::open_resample() {
  if (!std::exchange(is_open_, true)) {
    if (!operations_.empty()) check_intermediate();
    input_size_ = size_;
    resized_ = false;
    operations_.emplace_back(ResampleOp{.crop = whole_rect(size_),
                                        .resized_width = size_.width,
                                        .resized_height = size_.height,
                                        .window = whole_rect(size_)});
  }
  return std::get<ResampleOp>(operations_.back());
}

void ProgramBuilder::close_resample() {
  if (is_open_ && !resized_) turn_window_into_crop(open_resample());
  if (is_open_ && resized_) check_resized_rows(open_resample());
  is_open_ = false;
}

void ProgramBuilder::check_intermediate() const {
  if (pixel_count(size_) <= max_pixels_ && std::max(size_.width, size_.height) <= kMaxSide) return;
  throw SampleError(
      fmt::format("the transform would make an image of {} x {} pixels on the way, and the limit "
                  "is {} pixels, or {} a side.\n  Crop straight after resizing, or raise {}.",
                  size_.width, size_.height, max_pixels_, kMaxSide,
                  pinfeed::detail::limit_option("max_pixels")));
}

/// A resize first gives each row that it reads the new width, and holds all of those.
void ProgramBuilder::check_resized_rows(const ResampleOp& op) const {
  const Size held(ResizeAxis::down(op).reach().count, op.window.width);
  if (held.height <= op.window.height || pixel_count(held) <= max_pixels_) return;
  throw SampleError(fmt::format(
      "the resize would make an image of {} x {} pixels on the way, and the limit is {} pixels.\n"
      "  Resize to a smaller width, or raise {}.",
      held.width, held.height, max_pixels_, pinfeed::detail::limit_option("max_pixels")));
}

void ProgramBuilder::turn_window_into_crop(ResampleOp& op) const {
  op.crop = op.window;
  op.resized_width = size_.width;
  op.resized_height = size_.height;
  op.window = whole_rect(size_);
}

}  // namespace pinfeed::vision::detail
