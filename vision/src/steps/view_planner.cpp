#include "steps/view_planner.hpp"

#include <utility>

#include "cpu/raster.hpp"
#include "ops/orientation.hpp"
#include "steps/step_geometry.hpp"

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

ViewPlanner::ViewPlanner(std::span<const Step> steps, Size stored, std::uint8_t orientation,
                         Rng rng)
    : steps_(steps),
      rng_(rng),
      orientation_(orientation),
      size_(Orientation::from_exif(orientation).turned(stored)) {
  geometry_.width = size_.width;
  geometry_.height = size_.height;
}

ViewPlan ViewPlanner::next_pass() {
  input_size_ = size_;
  resized_ = false;
  plan_ = {.orientation = std::exchange(orientation_, 1),
           .crop = whole_rect(size_),
           .resized_width = size_.width,
           .resized_height = size_.height,
           .window = whole_rect(size_)};
  for (;;) {
    if (crop_ && !merge_crop(*crop_)) break;
    crop_.reset();
    if (resize_ && !merge_resize(*resize_)) break;
    resize_.reset();
    if (steps_.empty() || std::holds_alternative<Apply>(steps_.front())) break;
    draw(steps_.front());
    steps_ = steps_.subspan(1);
  }
  if (!resized_) turn_window_into_crop();
  return plan_;
}

const Apply* ViewPlanner::take_function() noexcept {
  if (crop_ || resize_ || steps_.empty()) return nullptr;
  const Apply* function = std::get_if<Apply>(&steps_.front());
  if (function != nullptr) steps_ = steps_.subspan(1);
  return function;
}

void ViewPlanner::draw(const Step& step) {
  if (const auto* resize = std::get_if<Resize>(&step)) {
    resize_ =
        PendingResize{resized_size(*resize, size_), resize->interpolation, resize->as_pillow_13};
  } else if (const auto* exact = std::get_if<ResizeTo>(&step)) {
    resize_ = PendingResize{exact->size, exact->interpolation, exact->as_pillow_13};
  } else if (const auto* centre = std::get_if<CenterCrop>(&step)) {
    crop_ = choose_crop(*centre, size_);
  } else if (const auto* padded = std::get_if<RandomCrop>(&step)) {
    crop_ = choose_crop(*padded, size_, rng_);
  } else if (const auto* both = std::get_if<RandomResizedCrop>(&step)) {
    crop_ = choose_crop(*both, size_, rng_);
    resize_ = PendingResize{both->size, both->interpolation, both->as_pillow_13};
  } else if (const auto* horizontal = std::get_if<RandomHorizontalFlip>(&step)) {
    flip(rng_.uniform() < horizontal->probability, false);
  } else if (const auto* vertical = std::get_if<RandomVerticalFlip>(&step)) {
    flip(false, rng_.uniform() < vertical->probability);
  } else if (const auto* grey = std::get_if<Grayscale>(&step)) {
    channels_ = grey->channels;
    if (plan_.grey == GreyStep::never) {
      plan_.grey = resized_ ? GreyStep::after_resize : GreyStep::before_resize;
    }
  }
}

void ViewPlanner::flip(bool horizontally, bool vertically) {
  plan_.flip_x = plan_.flip_x != horizontally;
  plan_.flip_y = plan_.flip_y != vertically;
  geometry_.flip_x = geometry_.flip_x != horizontally;
  geometry_.flip_y = geometry_.flip_y != vertically;
}

bool ViewPlanner::merge_crop(Rect crop) {
  const Rect inner = mirrored_rect(crop, size_, plan_.flip_x, plan_.flip_y);
  Rect& window = plan_.window;
  if (regains_pixels(inner.x, inner.width, window.x, window.width, plan_.resized_width) ||
      regains_pixels(inner.y, inner.height, window.y, window.height, plan_.resized_height)) {
    return false;
  }
  window = {window.x + inner.x, window.y + inner.y, inner.width, inner.height};

  const Rect kept = mirrored_rect(crop, size_, geometry_.flip_x, geometry_.flip_y);
  const double scale_x = geometry_.width / size_.width;
  const double scale_y = geometry_.height / size_.height;
  geometry_.left += kept.x * scale_x;
  geometry_.top += kept.y * scale_y;
  geometry_.width = kept.width * scale_x;
  geometry_.height = kept.height * scale_y;
  size_ = size_of_rect(crop);
  return true;
}

bool ViewPlanner::merge_resize(PendingResize resize) {
  if (resize.size == size_) return true;
  if (resized_) return false;

  // Rounded weights are not quite symmetric, so an earlier flip must stay before the resize.
  Orientation turn = Orientation::from_exif(plan_.orientation);
  turn.mirror_x = turn.mirror_x != plan_.flip_x;
  turn.mirror_y = turn.mirror_y != plan_.flip_y;
  plan_.orientation = turn.exif();
  plan_.window = mirrored_rect(plan_.window, input_size_, plan_.flip_x, plan_.flip_y);
  plan_.flip_x = plan_.flip_y = false;
  turn_window_into_crop();

  // Pillow shrinks a very tall image vertically first, which rounds differently.
  const std::int64_t rows_lost = size_.height - resize.size.height;
  const std::int64_t columns_lost = size_.width - resize.size.width;
  const bool is_tall = resize.as_pillow_13 ? rows_lost > 2 * columns_lost
                                           : size_.height > std::int64_t{100} * size_.width;
  const bool vertical_first = is_tall && rows_lost > 0;
  size_ = vertical_first ? Size(resize.size.height, size_.width) : resize.size;
  resized_ = true;
  plan_.filter = resize.interpolation;
  plan_.resized_width = size_.width;
  plan_.resized_height = size_.height;
  plan_.window = whole_rect(size_);
  return size_ == resize.size;
}

void ViewPlanner::turn_window_into_crop() {
  plan_.crop = plan_.window;
  plan_.resized_width = size_.width;
  plan_.resized_height = size_.height;
  plan_.window = whole_rect(size_);
}

}  // namespace pinfeed::vision::detail
