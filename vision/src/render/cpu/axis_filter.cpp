#include "render/cpu/axis_filter.hpp"

#include <algorithm>

#include "program/ops/pillow/host_weigher.hpp"

namespace pinfeed::vision::detail {

void AxisFilter::compute(const ResizeAxis& axis, bool flipped) {
  const Taps reach = axis.reach();
  taps = 1;
  for (int pixel = 0; pixel < axis.outputs(); ++pixel)
    taps = std::max(taps, axis.taps(pixel).count);
  first.assign(axis.outputs(), 0);
  weights.assign(first.size() * taps, 0);
  HostWeigher weigher(axis);
  for (int pixel = 0; pixel < axis.outputs(); ++pixel) {
    const Taps own = axis.taps(pixel);
    if (own.count == 0) continue;
    const std::size_t slot = flipped ? axis.outputs() - 1 - pixel : pixel;
    first[slot] = std::min(own.first - reach.first, reach.count - taps);
    weigher.weigh(pixel, own, &weights[slot * taps + (own.first - reach.first - first[slot])], 1);
  }
  is_identity = !flipped && axis.keeps_pixels() && reach.count == axis.outputs();
}

}  // namespace pinfeed::vision::detail
