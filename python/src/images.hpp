#pragma once

#include <functional>
#include <vector>

#include <pinfeed/vision/aspect_buckets.hpp>

namespace pinfeed::python {

/// An image data set of any type.
struct Images : AnyDataset {
  template <class T>
  static Images of(const T& images) {
    return {images, [images] { return vision::image_sizes(images); }};
  }

  std::function<std::vector<vision::Size>()> sizes;
};

}  // namespace pinfeed::python
