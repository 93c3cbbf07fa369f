#include "decode/jpeg/scan_marker.hpp"

#include "program/vector_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decode/jpeg/scan_marker.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file once for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pinfeed::vision::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// memchr would stop at every 0xff, which is one byte in 256. This stops only where another byte
/// than zero follows it.
std::size_t find_scan_marker_here(const std::uint8_t* scan, std::size_t size) {
  const hn::ScalableTag<std::uint8_t> d;
  const std::size_t lanes = hn::Lanes(d);
  const std::size_t stride = 4 * lanes;
  const auto after_escapes = [&](const std::uint8_t* at) {
    return hn::IfThenElseZero(hn::Eq(hn::LoadU(d, at), hn::Set(d, 0xff)), hn::LoadU(d, at + 1));
  };
  for (std::size_t start = 0; start < size; start += stride) {
    if (const std::uint8_t* at = scan + start; size - start > stride) {
      const auto codes =
          hn::Or(hn::Or(after_escapes(at), after_escapes(at + lanes)),
                 hn::Or(after_escapes(at + 2 * lanes), after_escapes(at + 3 * lanes)));
      if (hn::AllTrue(d, hn::Eq(codes, hn::Zero(d)))) continue;
    }
    for (std::size_t i = start; i < start + stride && i + 1 < size; ++i) {
      if (scan[i] == 0xff && escape_of(scan[i + 1]) == Escape::marker) return i;
    }
  }
  return size;
}

}  // namespace pinfeed::vision::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pinfeed::vision::detail {

HWY_EXPORT(find_scan_marker_here);

std::size_t find_scan_marker(const std::uint8_t* scan, std::size_t size) noexcept {
  return HWY_DYNAMIC_DISPATCH(find_scan_marker_here)(scan, size);
}

}  // namespace pinfeed::vision::detail
#endif
