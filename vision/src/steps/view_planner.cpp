#include "steps/view_planner.hpp"

#include <utility>

#include "ops/host_weigher.hpp"
#include "ops/orientation.hpp"
#include "steps/all.hpp"

namespace pinfeed::vision::detail {
namespace {

Rect mirrored_rect(Rect rect, Size image, bool horizontally, bool vertically) {
  return Orientation{false, horizontally, vertically}.to_stored(rect, image);
}

/// Whether `inner`, counted from the start of `outer`, would bring back pixels of an axis of
/// `length` that `outer` has cut off. They must be black instead.
bool regains_pixels(int inner, int inner_length, int outer, int outer_length, int length) {
  return (inner < 0 && outer > 0) ||
         (inner + inner_length > outer_length && outer + outer_length < length);
}

}  // namespace

Rect place_anywhere(Size box, Size image, Rng& rng) {
  const auto y = static_cast<int>(rng.below(image.height - box.height + 1));
  const auto x = static_cast<int>(rng.below(image.width - box.width + 1));
  return {x, y, box.width, box.height};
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

void ViewPlanner::plan(std::span<const Step> steps, Size stored, std::uint8_t orientation, Rng rng,
                       const PlanOptions& options) {
  to_do_.clear();
  moves_.clear();
  continue_with(steps);
  rng_ = rng;
  forks_ = 0;
  options_ = options;
  on_floats_ = false;
  orientation_ = orientation;
  channels_ = 3;
  const Size upright = Orientation::from_exif(orientation).turned(stored);
  geometry_ = {0, 0, static_cast<double>(upright.width), static_cast<double>(upright.height)};
  resume(upright);
}

void ViewPlanner::resume(Size size) {
  size_ = size;
  operations_.clear();
  tables_.clear();
  erasures_.clear();
  function_ = nullptr;
  is_open_ = false;
  open_pass();
  while (!to_do_.empty() && function_ == nullptr) {
    on_floats_ = on_floats_ || to_do_.size() <= options_.float_steps;
    const Step& step = *to_do_.back();
    to_do_.pop_back();
    std::visit([this]<class Kind>(const Kind& held) { Rules<Kind>::draw(held, *this); }, step);
  }
  close_pass();
}

void ViewPlanner::continue_with(std::span<const Step> steps) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) to_do_.push_back(&*step);
}

void ViewPlanner::add_weights() {
  for (Operation& operation : operations_) {
    auto* pass = std::get_if<ViewPlan>(&operation);
    if (pass == nullptr || ResizeAxis::is_polynomial(pass->filter)) continue;
    pass->weights = static_cast<std::int32_t>(tables_.size());
    for (const ResizeAxis& axis : {ResizeAxis::across(*pass), ResizeAxis::down(*pass)}) {
      const std::size_t first = tables_.size();
      tables_.resize(first + axis.weight_count());
      HostWeigher weigher(axis);
      for (int output = 0; output < axis.outputs(); ++output) {
        weigher.weigh(output, axis.taps(output), &tables_[first + output], axis.outputs());
      }
    }
  }
}

int ViewPlanner::add_table(std::span<const std::int32_t> values) {
  tables_.insert(tables_.end(), values.begin(), values.end());
  return static_cast<int>(tables_.size() - values.size());
}

void ViewPlanner::add(const Operation& operation) { add(operation, size_); }

void ViewPlanner::add(const Operation& operation, Size result) {
  close_pass();
  check_intermediate();
  operations_.push_back(operation);
  size_ = result;
}

void ViewPlanner::erase(const Erasure& erasure) {
  if (on_floats_) return erasures_.push_back(erasure);
  add(FillOp{erasure.rect, make_pixel([&](int c) { return to_byte(erasure.value[c]); })});
}

void ViewPlanner::normalize() {
  for (Erasure& erasure : erasures_) erasure.is_normalised = true;
}

void ViewPlanner::warp(const Affine& map, Size size, Interpolation filter, Colour fill) {
  // Before the lists of sources, which are as long as its sides.
  check_intermediate();
  record({Move::Kind::warp, size_, size, map});
  if (filter != Interpolation::nearest) {
    return add(FilteredWarpOp{size, map, filter == Interpolation::bicubic, to_pixel(fill)}, size);
  }
  const auto [a, b, c, d, e, f] = map;
  if (b == 0 && d == 0) {
    const int columns = list_sources(c + a * 0.5, a, size.width);
    list_sources(f + e * 0.5, e, size.height);
    return add(ListedWarpOp{size, columns, to_pixel(fill)}, size);
  }
  add(NearestWarpOp{size, fixed_point_map(map, size_, size), to_pixel(fill)}, size);
}

int ViewPlanner::list_sources(double start, double step, int count) {
  for (int i = 0; i < count; ++i, start += step) {
    tables_.push_back(start >= 0 && start < kMaxSide ? static_cast<int>(start) : -1);
  }
  return static_cast<int>(tables_.size()) - count;
}

void ViewPlanner::stop_at(const Apply& step) {
  check_intermediate();
  function_ = &step;
}

void ViewPlanner::flip(bool horizontally, bool vertically) {
  record({Move::Kind::flip,
          size_,
          size_,
          {horizontally ? -1.0 : 1.0, 0, horizontally ? size_.width : 0.0, 0,
           vertically ? -1.0 : 1.0, vertically ? size_.height : 0.0}});
  ViewPlan& pass = open_pass();
  pass.flip_x = pass.flip_x != horizontally;
  pass.flip_y = pass.flip_y != vertically;
  geometry_.flip_x = geometry_.flip_x != horizontally;
  geometry_.flip_y = geometry_.flip_y != vertically;
}

void ViewPlanner::make_grey(int channels) {
  channels_ = channels;
  if (!is_open_) return add(SaturationOp{0});
  ViewPlan& pass = open_pass();
  if (pass.grey != GreyStep::never) return;
  pass.grey = resized_ ? GreyStep::after_resize : GreyStep::before_resize;
}

void ViewPlanner::crop(Rect rect, std::optional<Colour> fill, PaddingMode mode) {
  const Pixel border = to_pixel(fill.value_or(0));
  const Rect kept = mirrored_rect(rect, size_, geometry_.flip_x, geometry_.flip_y);
  const double scale_x = geometry_.width / size_.width;
  const double scale_y = geometry_.height / size_.height;
  geometry_.left += kept.x * scale_x;
  geometry_.top += kept.y * scale_y;
  geometry_.width = kept.width * scale_x;
  geometry_.height = kept.height * scale_y;

  const Size size = size_of_rect(rect);
  const Rect inside = overlap_of(rect, whole_rect(size_));
  const bool pads = size_of_rect(inside) != size;
  if (!pads && size == size_) return;
  record({Move::Kind::crop,
          size_,
          size,
          {1, 0, 1.0 * rect.x, 0, 1, 1.0 * rect.y},
          mode,
          fill.has_value()});
  if (auto* earlier = std::get_if<PadOp>(&operations_.back()); earlier != nullptr && !pads) {
    earlier->left += rect.x;
    earlier->top += rect.y;
    earlier->size = size_ = size;
    return;
  }
  if (!pads || (mode == PaddingMode::constant && border == 0)) return crop_with_black(rect);
  if (mode == PaddingMode::constant && is_open_ && !is_empty_rect(inside)) {
    crop_with_black(inside);
    rect.x -= inside.x;
    rect.y -= inside.y;
  }
  add(PadOp{size, rect.x, rect.y, mode, border}, size);
}

void ViewPlanner::crop_with_black(Rect rect) {
  ViewPlan& pass = open_pass();
  const Rect inner = mirrored_rect(rect, size_, pass.flip_x, pass.flip_y);
  Rect& window = pass.window;
  if (regains_pixels(inner.x, inner.width, window.x, window.width, pass.resized_width) ||
      regains_pixels(inner.y, inner.height, window.y, window.height, pass.resized_height)) {
    close_pass();
    open_pass().window = rect;
  } else {
    window = {window.x + inner.x, window.y + inner.y, inner.width, inner.height};
  }
  size_ = size_of_rect(rect);
}

void ViewPlanner::resize(Size size, Interpolation filter, bool as_pillow_13) {
  const bool is_exact = filter == Interpolation::nearest_exact;
  if (is_exact) filter = Interpolation::nearest;
  if (size_ != size) {
    record({.kind = Move::Kind::resize,
            .from = size_,
            .to = size,
            .map = {1.0 * size_.width / size.width, 0, 0, 0, 1.0 * size_.height / size.height, 0},
            .is_exact = is_exact});
  }
  while (size_ != size) {
    if (resized_) close_pass();
    ViewPlan& pass = open_pass();
    // A black border becomes pixels here.
    if (size_.width > input_size_.width || size_.height > input_size_.height) check_intermediate();

    // Rounded weights are not quite symmetric, so an earlier flip must stay before the resize.
    Orientation turn = Orientation::from_exif(pass.orientation);
    turn.mirror_x = turn.mirror_x != pass.flip_x;
    turn.mirror_y = turn.mirror_y != pass.flip_y;
    pass.orientation = turn.exif();
    pass.window = mirrored_rect(pass.window, input_size_, pass.flip_x, pass.flip_y);
    pass.flip_x = pass.flip_y = false;
    turn_window_into_crop(pass);

    // Pillow shrinks a tall image vertically first, which rounds differently. That takes two
    // passes. The nearest filter has no rounding, and does it only so as not to widen a sliver.
    const std::int64_t rows_lost = size_.height - size.height;
    const std::int64_t columns_lost = size_.width - size.width;
    const bool is_tall = as_pillow_13 && filter != Interpolation::nearest
                             ? rows_lost > 2 * columns_lost
                             : size_.height > std::int64_t{100} * size_.width;
    const bool splits = is_tall && rows_lost > 0;
    size_ = splits ? Size(size.height, size_.width) : size;
    resized_ = true;
    pass.filter = filter;
    pass.resized_width = size_.width;
    pass.resized_height = size_.height;
    pass.window = whole_rect(size_);
  }
}

ViewPlan& ViewPlanner::open_pass() {
  if (!std::exchange(is_open_, true)) {
    if (!operations_.empty()) check_intermediate();
    input_size_ = size_;
    resized_ = false;
    operations_.emplace_back(ViewPlan{.orientation = std::exchange(orientation_, 1),
                                      .crop = whole_rect(size_),
                                      .resized_width = size_.width,
                                      .resized_height = size_.height,
                                      .window = whole_rect(size_)});
  }
  return std::get<ViewPlan>(operations_.back());
}

void ViewPlanner::close_pass() {
  if (is_open_ && !resized_) turn_window_into_crop(open_pass());
  if (is_open_ && resized_) check_resized_rows(open_pass());
  is_open_ = false;
}

void ViewPlanner::record(const Move& move) {
  if (options_.records_moves) moves_.push_back(move);
}

void ViewPlanner::check_intermediate() const {
  if (pixel_count(size_) <= options_.max_pixels && std::max(size_.width, size_.height) <= kMaxSide)
    return;
  throw SampleError(
      fmt::format("the transform would make an image of {} x {} pixels on the way, and the limit "
                  "is {} pixels, or {} a side.\n  Crop straight after resizing, or raise {}.",
                  size_.width, size_.height, options_.max_pixels, kMaxSide,
                  pinfeed::detail::limit_option("max_pixels")));
}

/// A resize first gives each row that it reads the new width, and holds all of those.
void ViewPlanner::check_resized_rows(const ViewPlan& pass) const {
  const Size held(ResizeAxis::down(pass).reach().count, pass.window.width);
  if (held.height <= pass.window.height || pixel_count(held) <= options_.max_pixels) return;
  throw SampleError(fmt::format(
      "the resize would make an image of {} x {} pixels on the way, and the limit is {} pixels.\n"
      "  Resize to a smaller width, or raise {}.",
      held.width, held.height, options_.max_pixels, pinfeed::detail::limit_option("max_pixels")));
}

void ViewPlanner::turn_window_into_crop(ViewPlan& pass) const {
  pass.crop = pass.window;
  pass.resized_width = size_.width;
  pass.resized_height = size_.height;
  pass.window = whole_rect(size_);
}

}  // namespace pinfeed::vision::detail
