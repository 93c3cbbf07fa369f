#include <algorithm>
#include <cmath>

#include <pinfeed/vision/transform.hpp>

#include "program/picture.hpp"

namespace pinfeed::vision {

Transform train_transform(int size, DType dtype, Layout layout) {
  return {{RandomResizedCrop{size}, RandomHorizontalFlip{}, Normalize{}}, dtype, layout};
}

Transform eval_transform(int size, DType dtype, Layout layout) {
  const long short_side = std::min<long>(std::lrint(size / 0.875), detail::kMaxSide);
  return {{Resize{static_cast<int>(short_side)}, CenterCrop{size}, Normalize{}}, dtype, layout};
}

}  // namespace pinfeed::vision
