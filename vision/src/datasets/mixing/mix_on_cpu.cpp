#include "datasets/mixing/mix_args.hpp"
#include "program/vector_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "datasets/mixing/mix_on_cpu.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file once for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pinfeed::vision::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;

// Highway's own conversions to 16 bits truncate on some targets, so these follow half.cpp.

/// Drops the lowest bits of a magnitude, rounding half to even.
template <int kBits>
HWY_INLINE hn::Vec<Ints> round_off(hn::Vec<Ints> bits) {
  const Ints d;
  const auto odd = hn::And(hn::ShiftRight<kBits>(bits), hn::Set(d, 1));
  return hn::ShiftRight<kBits>(hn::Add(hn::Add(bits, odd), hn::Set(d, (1 << (kBits - 1)) - 1)));
}

template <DType kType>
HWY_INLINE hn::Vec<Ints> half_bits(hn::Vec<Floats> values) {
  const Ints d;
  const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(d, values)), hn::Set(d, 0x8000));
  const auto magnitude = hn::BitCast(d, hn::Abs(values));
  const auto infinity = hn::Set(d, 0x7f800000);
  const auto is_nan = hn::Gt(magnitude, infinity);
  const auto bits = hn::Min(magnitude, infinity);
  if constexpr (kType == DType::bfloat16) {
    return hn::IfThenElse(is_nan, hn::Set(d, 0x7fc0), hn::Or(round_off<16>(bits), sign));
  } else {
    const auto normal =
        hn::Min(round_off<13>(hn::Sub(bits, hn::Set(d, 112 << 23))), hn::Set(d, 0x7c00));
    // Floats near one half are as far apart as subnormal float16s, so the addition rounds.
    const auto half = hn::Set(Floats(), 0.5F);
    const auto subnormal =
        hn::Sub(hn::BitCast(d, hn::Add(hn::Abs(values), half)), hn::BitCast(d, half));
    const auto number = hn::IfThenElse(hn::Lt(bits, hn::Set(d, 113 << 23)), subnormal, normal);
    return hn::Or(hn::IfThenElse(is_nan, hn::Set(d, 0x7e00), number), sign);
  }
}

/// Writes some elements of a row from those of the row `source`, or with kWeighs from both rows.
template <DType kType, bool kWeighs>
HWY_INLINE void write_elements(const MixArgs& mix, std::uint32_t row, std::uint32_t source,
                               Interval elements) {
  const Floats d;
  const std::size_t row_start = std::size_t{row} * mix.row_elements;
  const float* own = mix.images + row_start;
  const float* from = mix.images + std::size_t{source} * mix.row_elements;
  void* const out = mix.mixed_images;
  const auto own_share = hn::Set(d, mix.own_share);
  const auto partner_share = hn::Set(d, mix.partner_share);
  std::size_t at = elements.first;
  for (; at + hn::Lanes(d) <= elements.end; at += hn::Lanes(d)) {
    auto values = hn::LoadU(d, from + at);
    if constexpr (kWeighs) {
      values = hn::Add(hn::Mul(hn::LoadU(d, own + at), own_share), hn::Mul(values, partner_share));
    }
    if constexpr (kType == DType::float32) {
      hn::StoreU(values, d, static_cast<float*>(out) + row_start + at);
    } else {
      const hn::Rebind<std::uint16_t, Floats> halves;
      hn::StoreU(hn::DemoteTo(halves, half_bits<kType>(values)), halves,
                 static_cast<std::uint16_t*>(out) + row_start + at);
    }
  }
  for (; at < elements.end; ++at) mix.mix_elements<1>(row, static_cast<std::uint32_t>(at));
}

template <DType kType>
void mix_row(const MixArgs& mix, std::uint32_t row) {
  const std::uint32_t partner = mix.partner_of(row);
  if (mix.kind_of(row) == MixKind::mixup) {
    return write_elements<kType, true>(mix, row, partner, {0, mix.row_elements});
  }
  write_elements<kType, false>(mix, row, row, {0, mix.row_elements});
  if (mix.kind_of(row) == MixKind::none) return;
  for (std::uint32_t line = 0; line < mix.row_elements / mix.line_elements; ++line) {
    if (!mix.box_lines.holds(line % mix.height)) continue;
    const std::uint32_t start = line * mix.line_elements;
    write_elements<kType, false>(mix, row, partner,
                                 {start + mix.box_elements.first, start + mix.box_elements.end});
  }
}

}  // namespace

void mix_row_here(const MixArgs& mix, std::uint32_t row) {
  if (mix.dtype == DType::float32) return mix_row<DType::float32>(mix, row);
  if (mix.dtype == DType::float16) return mix_row<DType::float16>(mix, row);
  mix_row<DType::bfloat16>(mix, row);
}

}  // namespace pinfeed::vision::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pinfeed::vision::detail {

HWY_EXPORT(mix_row_here);

void mix_on_cpu(const MixArgs& mix) {
  for (std::uint32_t turn = 0; turn < mix.rows; ++turn) {
    // Partners take their turns together, while both are in the cache.
    std::uint32_t row = turn;
    if (mix.pairing == Pairing::timm) row = turn % 2 == 0 ? turn / 2 : mix.partner_of(turn / 2);
    HWY_DYNAMIC_DISPATCH(mix_row_here)(mix, row);
    for (std::uint32_t number = 0; number < mix.classes; ++number) mix.mix_label(row, number);
  }
}

}  // namespace pinfeed::vision::detail
#endif
