#pragma once

#include <cmath>

#include "steps/scaled_size.hpp"

namespace pinfeed::vision::detail {

inline double aspect_of(Size size) { return 1.0 * size.width / size.height; }

/// The image's own size if that is a bucket, and else the first of the nearest shape.
inline std::size_t nearest_bucket(std::span<const Size> buckets, Size image) {
  const auto distance = [&](Size bucket) {
    return bucket == image ? -1 : std::abs(aspect_of(bucket) - aspect_of(image));
  };
  return std::ranges::min_element(buckets, {}, distance) - buckets.begin();
}

template <>
struct Rules<ResizeToBucket> {
  static constexpr std::string_view kSignature =
      "ResizeToBucket(buckets, interpolation, random_crop, as_pillow_13, arithmetic)";

  static void check(const ResizeToBucket& step, StepChecker& check) {
    check.between("the number of buckets", static_cast<double>(step.buckets.size()), 1, 4096);
    for (const Size bucket : step.buckets) {
      for (const int side : {bucket.height, bucket.width}) check.side("a bucket's side", side, 1);
    }
    check.size.reset();
  }

  static void draw(const ResizeToBucket& step, ViewDrawer& view) {
    const Size image = view.size();
    const Size bucket = step.buckets[nearest_bucket(step.buckets, image)];
    const double factor =
        std::max(1.0 * bucket.height / image.height, 1.0 * bucket.width / image.width);
    const Size cover = scaled_size(image, factor, 0.5);
    view.resize(cover, step);
    view.crop(step.random_crop
                  ? place_anywhere(bucket, cover, view.rng())
                  : Rect{(cover.width - bucket.width) / 2, (cover.height - bucket.height) / 2,
                         bucket.width, bucket.height});
  }
};

}  // namespace pinfeed::vision::detail
