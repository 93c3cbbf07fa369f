#include "decode/convert_row.hpp"

#include "program/vector_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decode/convert_row.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file once for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pinfeed::video::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void convert_row_here(const Planes& planes, const ColourMatrix& matrix, int width, Pixel* to) {
  int x = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<std::int16_t> d;
  const hn::Rebind<std::uint8_t, decltype(d)> bytes;
  const hn::Rebind<std::uint32_t, hn::Half<decltype(d)>> pairs;
  const hn::Rebind<std::uint8_t, decltype(pairs)> half_bytes;
  const int lanes = static_cast<int>(hn::Lanes(d));
  // Three bits more make the high half of a product that of a shift by 13.
  const auto scaled = [&](auto levels, std::int16_t zero) HWY_ATTR {
    return hn::ShiftLeft<16 - ColourMatrix::kShift>(hn::Sub(levels, hn::Set(d, zero)));
  };
  const auto chroma = [&](const std::uint8_t* from) HWY_ATTR {
    const auto once = hn::PromoteTo(pairs, hn::LoadU(half_bytes, from));
    return scaled(hn::BitCast(d, hn::Or(once, hn::ShiftLeft<16>(once))), 128);
  };
  const auto times = [&](auto levels, std::int16_t factor)
                         HWY_ATTR { return hn::MulHigh(levels, hn::Set(d, factor)); };
  // The last vector overlaps the one before it.
  for (const int even = width & ~1; x < even && lanes <= even; x += lanes) {
    x = std::min(x, even - lanes);
    const auto luma = hn::PromoteTo(d, hn::LoadU(bytes, planes.y + x));
    const auto light = times(scaled(luma, matrix.black), matrix.luma);
    const auto u = chroma(planes.u + x / 2);
    const auto v = chroma(planes.v + x / 2);
    const auto green = hn::Add(times(u, matrix.green_by_u), times(v, matrix.green_by_v));
    hn::StoreInterleaved4(hn::DemoteTo(bytes, hn::Add(light, times(v, matrix.red_by_v))),
                          hn::DemoteTo(bytes, hn::Add(light, green)),
                          hn::DemoteTo(bytes, hn::Add(light, times(u, matrix.blue_by_u))),
                          hn::Zero(bytes), bytes, reinterpret_cast<std::uint8_t*>(to + x));
  }
#endif
  for (; x < width; ++x) to[x] = planes.pixel(matrix, x, 0);
}

}  // namespace pinfeed::video::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pinfeed::video::detail {

HWY_EXPORT(convert_row_here);

void convert_row(const Planes& planes, const ColourMatrix& matrix, int width, Pixel* to) {
  HWY_DYNAMIC_DISPATCH(convert_row_here)(planes, matrix, width, to);
}

}  // namespace pinfeed::video::detail
#endif
