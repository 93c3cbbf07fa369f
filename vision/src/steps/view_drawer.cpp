#include "steps/view_drawer.hpp"

#include "all_steps.hpp"
#include "program/orientation.hpp"

namespace pinfeed::vision::detail {

Rect place_anywhere(Size box, Size image, Rng& rng) {
  const auto y = static_cast<int>(rng.below(image.height - box.height + 1));
  const auto x = static_cast<int>(rng.below(image.width - box.width + 1));
  return {x, y, box.width, box.height};
}

void ViewDrawer::draw(std::span<const Step> steps, Size stored, std::uint8_t orientation, Rng rng,
                      const DrawOptions& options) {
  to_do_.clear();
  moves_.clear();
  continue_with(steps);
  rng_ = rng;
  forks_ = 0;
  options_ = options;
  on_floats_ = false;
  builder_.limit_pixels(options.max_pixels);
  channels_ = 3;
  const Size upright = Orientation::from_exif(orientation).turned(stored);
  geometry_ = {0, 0, static_cast<double>(upright.width), static_cast<double>(upright.height)};
  resume(stored, orientation);
}

void ViewDrawer::resume(Size stored, std::uint8_t orientation) {
  builder_.start_from_source(stored, orientation);
  erasures_.clear();
  function_ = nullptr;
  while (!to_do_.empty() && function_ == nullptr) {
    on_floats_ = on_floats_ || to_do_.size() <= options_.float_steps;
    const Step& step = *to_do_.back();
    to_do_.pop_back();
    std::visit([this]<class Kind>(const Kind& held) { Rules<Kind>::draw(held, *this); }, step);
  }
  if (options_.limits_result) builder_.check_intermediate();
  program_ = builder_.finish();
}

void ViewDrawer::continue_with(std::span<const Step> steps) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) to_do_.push_back(&*step);
}

void ViewDrawer::erase(const Erasure& erasure) {
  if (on_floats_) return erasures_.push_back(erasure);
  add(FillOp{erasure.rect, make_pixel([&](int c) { return to_byte(erasure.value[c]); })});
}

void ViewDrawer::normalize() {
  for (Erasure& erasure : erasures_) erasure.is_normalised = true;
}

void ViewDrawer::warp(const Affine& map, Size to, Interpolation filter, Colour fill) {
  record({Move::Kind::warp, size(), to, map});
  builder_.warp(map, to, filter, to_pixel(fill));
}

void ViewDrawer::start_from_mosaic() {
  if (!options_.is_of_mosaic)
    throw Error("only AnnotatedImages can make a Mosaic.\n  Use that, or leave the step out.");
  // Here, so that the steps on single pixels join the same pass.
  builder_.start_from_result(size());
  builder_.add(JoinOp{.size = size(), .is_stacked = true});
}

void ViewDrawer::stop_at(const Apply& step) {
  builder_.check_intermediate();
  function_ = &step;
}

void ViewDrawer::flip(bool horizontally, bool vertically) {
  record({Move::Kind::flip,
          size(),
          size(),
          {horizontally ? -1.0 : 1.0, 0, horizontally ? size().width : 0.0, 0,
           vertically ? -1.0 : 1.0, vertically ? size().height : 0.0}});
  builder_.flip(horizontally, vertically);
  geometry_.flip_x = geometry_.flip_x != horizontally;
  geometry_.flip_y = geometry_.flip_y != vertically;
}

void ViewDrawer::make_grey(int channels) {
  channels_ = channels;
  builder_.make_grey();
}

void ViewDrawer::crop(Rect rect, std::optional<Colour> fill, PaddingMode mode) {
  const Rect kept = mirrored_rect(rect, size(), geometry_.flip_x, geometry_.flip_y);
  const double scale_x = geometry_.width / size().width;
  const double scale_y = geometry_.height / size().height;
  geometry_.left += kept.x * scale_x;
  geometry_.top += kept.y * scale_y;
  geometry_.width = kept.width * scale_x;
  geometry_.height = kept.height * scale_y;

  if (rect.x != 0 || rect.y != 0 || size_of_rect(rect) != size())
    record(Move::of_crop(size(), rect, mode, fill.has_value()));
  builder_.crop(rect, to_pixel(fill.value_or(0)), mode);
}

void ViewDrawer::resize(Size to, Interpolation filter, Arithmetic arithmetic) {
  if (size() != to) record(Move::of_resize(size(), to, filter == Interpolation::nearest_exact));
  builder_.resize(to, filter, arithmetic);
}

void ViewDrawer::record(const Move& move) {
  if (options_.records_moves) moves_.push_back(move);
}

}  // namespace pinfeed::vision::detail
