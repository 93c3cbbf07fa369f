#include "steps/step_geometry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {
namespace {

int draw_offset(int most, Rng& rng) {
  return static_cast<int>(rng.below(static_cast<std::uint64_t>(most) + 1));
}

int centred_offset(int image_side, int crop_side) {
  if (crop_side > image_side) return -((crop_side - image_side) / 2);
  return static_cast<int>(std::nearbyint((image_side - crop_side) / 2.0));
}

/// The largest centred box whose shape is within the step's ratios.
Rect fallback_crop(const RandomResizedCrop& step, Size image) {
  const auto side = [](double length) { return std::max(static_cast<int>(std::lrint(length)), 1); };
  const double ratio = static_cast<double>(image.width) / image.height;
  Size box = image;
  if (ratio < step.ratio[0]) box.height = side(image.width / step.ratio[0]);
  if (ratio > step.ratio[1]) box.width = side(image.height * step.ratio[1]);
  return {(image.width - box.width) / 2, (image.height - box.height) / 2, box.width, box.height};
}

}  // namespace

Size resized_size(const Resize& step, Size image) {
  constexpr std::int64_t kLongestSide = std::int64_t{1} << 30;
  std::int64_t short_side = step.short_side;
  std::int64_t long_side =
      short_side * std::max(image.width, image.height) / std::min(image.width, image.height);
  if (step.max_long_side > 0 && long_side > step.max_long_side) {
    short_side = std::max<std::int64_t>(step.max_long_side * short_side / long_side, 1);
    long_side = step.max_long_side;
  }
  if (long_side > kLongestSide) {
    throw SampleError(
        fmt::format("Resize would make this image of {} x {} pixels {} long.\n  Set its "
                    "max_long_side, or use ResizeTo.",
                    image.width, image.height, long_side));
  }
  const Size upright(static_cast<int>(long_side), static_cast<int>(short_side));
  return image.width <= image.height ? upright : Size(upright.width, upright.height);
}

Rect choose_crop(const CenterCrop& step, Size image) {
  return {centred_offset(image.width, step.size.width),
          centred_offset(image.height, step.size.height), step.size.width, step.size.height};
}

Rect choose_crop(const RandomResizedCrop& step, Size image, Rng& rng) {
  const double least_log_ratio = std::log(step.ratio[0]);
  const double most_log_ratio = std::log(step.ratio[1]);
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        static_cast<double>(image.width) * image.height * rng.uniform(step.scale[0], step.scale[1]);
    const double ratio = std::exp(rng.uniform(least_log_ratio, most_log_ratio));
    const double width = std::nearbyint(std::sqrt(area * ratio));
    const double height = std::nearbyint(std::sqrt(area / ratio));
    if (width < 1 || width > image.width || height < 1 || height > image.height) continue;
    Rect crop{0, 0, static_cast<int>(width), static_cast<int>(height)};
    crop.y = draw_offset(image.height - crop.height, rng);
    crop.x = draw_offset(image.width - crop.width, rng);
    return crop;
  }
  return fallback_crop(step, image);
}

Rect choose_crop(const RandomCrop& step, Size image, Rng& rng) {
  const auto offset = [&](int image_side, int crop_side) {
    const int missing = std::max(crop_side - image_side - 2 * step.padding, 0);
    if (missing > 0 && !step.pad_if_needed) {
      throw SampleError(fmt::format(
          "the image is {} x {}, too small for a RandomCrop of {} x {} with a padding of {}.\n  "
          "Set pad_if_needed, or resize first.",
          image.width, image.height, step.size.width, step.size.height, step.padding));
    }
    const int padding = step.padding + missing;
    return draw_offset(image_side + 2 * padding - crop_side, rng) - padding;
  };
  const int y = offset(image.height, step.size.height);
  const int x = offset(image.width, step.size.width);
  return {x, y, step.size.width, step.size.height};
}

}  // namespace pinfeed::vision::detail
