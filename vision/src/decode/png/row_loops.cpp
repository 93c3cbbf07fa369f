#include "decode/png/row_loops.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "program/vector_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "decode/png/row_loops.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file once for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pinfeed::vision::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Without vectors Highway has one lane, and then a unit takes a turn for each of its bytes.
using UnitTag = hn::CappedTag<std::int16_t, 8>;
using UnitBytesTag = hn::Rebind<std::uint8_t, UnitTag>;
using Unit = hn::Vec<UnitTag>;

HWY_INLINE Unit load_unit(const std::uint8_t* at) {
  return hn::PromoteTo(UnitTag(), hn::LoadU(UnitBytesTag(), at));
}

/// Each unit needs the one to its left, so a vector holds one unit. Its spare lanes write bytes
/// that the next unit overwrites.
template <class Predict>
HWY_INLINE void add_predictions(const FilteredRow row, int begin, int end, const Predict& predict) {
  const UnitTag d;
  for (int lane = 0; lane < row.unit_bytes; lane += static_cast<int>(hn::Lanes(d))) {
    Unit left = load_unit(row.out + begin + lane - row.unit_bytes);
    Unit corner = load_unit(row.above + begin + lane - row.unit_bytes);
    for (int at = begin + lane; at < end; at += row.unit_bytes) {
      const Unit above = load_unit(row.above + at);
      left = hn::And(hn::Add(predict(left, above, corner), load_unit(row.stored + at)),
                     hn::Set(d, 255));
      hn::StoreU(hn::DemoteTo(UnitBytesTag(), left), UnitBytesTag(), row.out + at);
      corner = above;
    }
  }
}

/// The nearest of the three to left + above - corner. Its comparisons of distances come down to
/// where 3 * corner - above - left lies: below both of those two, between them, or above both.
HWY_INLINE Unit predict_paeth(Unit left, Unit above, Unit corner) {
  const Unit low = hn::Min(left, above);
  const Unit high = hn::Max(left, above);
  const Unit pivot = hn::Sub(hn::Sub(hn::Add(hn::Add(corner, corner), corner), above), left);
  return hn::IfThenElse(hn::Gt(pivot, low), hn::IfThenElse(hn::Gt(high, pivot), corner, low), high);
}

/// Masks, pages and screenshots are mostly stretches in which Paeth's filter copies the row above:
/// nothing is stored, and the unit before them equals the one above it.
HWY_INLINE void undo_paeth(const FilteredRow row) {
  constexpr int kStretchBytes = 24;  // Whole units of any size.
  constexpr std::array<std::uint8_t, kStretchBytes> kZeros{};
  const auto is_blank = [&](int at) {
    return std::memcmp(row.stored + at, kZeros.data(), kStretchBytes) == 0;
  };
  for (int at = 0; at < row.size_bytes;) {
    int end = at + kStretchBytes;
    if (is_blank(at) &&
        std::equal(row.out + at - row.unit_bytes, row.out + at, row.above + at - row.unit_bytes)) {
      std::memcpy(row.out + at, row.above + at, kStretchBytes);
    } else {
      while (end < row.size_bytes && !is_blank(end)) end += kStretchBytes;
      add_predictions(row, at, std::min(end, row.size_bytes), predict_paeth);
    }
    at = end;
  }
}

HWY_INLINE Unit predict_left(Unit left, Unit /*above*/, Unit /*corner*/) { return left; }

HWY_INLINE Unit predict_average(Unit left, Unit above, Unit /*corner*/) {
  return hn::ShiftRight<1>(hn::Add(left, above));
}

HWY_INLINE void undo_up(const FilteredRow row) {
  const hn::ScalableTag<std::uint8_t> d;
  for (int at = 0; at < row.size_bytes; at += static_cast<int>(hn::Lanes(d)))
    hn::StoreU(hn::Add(hn::LoadU(d, row.stored + at), hn::LoadU(d, row.above + at)), d,
               row.out + at);
}

void unfilter_row_here(PngFilter filter, const FilteredRow& row) {
  switch (filter) {
    case PngFilter::none:
      std::memcpy(row.out, row.stored, row.size_bytes);
      break;
    case PngFilter::sub:
      add_predictions(row, 0, row.size_bytes, predict_left);
      break;
    case PngFilter::up:
      undo_up(row);
      break;
    case PngFilter::average:
      add_predictions(row, 0, row.size_bytes, predict_average);
      break;
    case PngFilter::paeth:
      undo_paeth(row);
      break;
  }
}

/// Halves every byte until it is one sample. From the end, since that happens in place.
void unpack_row_here(const std::uint8_t* from, int sample_bits, int count, std::uint8_t* samples) {
  const hn::CappedTag<std::uint8_t, 16> d;
  const auto lanes = static_cast<std::ptrdiff_t>(hn::Lanes(d));
  for (int bits = 4; bits >= sample_bits; bits /= 2, from = samples) {
    const std::ptrdiff_t last = (count - 1) * sample_bits / (2 * bits);
    const auto low = hn::Set(d, static_cast<std::uint8_t>((1 << bits) - 1));
    for (std::ptrdiff_t at = last / lanes * lanes; at >= 0; at -= lanes) {
      const auto pairs = hn::LoadU(d, from + at);
      hn::StoreInterleaved2(hn::ShiftRightSame(pairs, bits), hn::And(pairs, low), d,
                            samples + 2 * at);
    }
  }
}

void copy_rgb_row_here(const std::uint8_t* units, int unit_bytes, int sample_bytes,
                       std::span<std::uint32_t> pixels) {
  if (unit_bytes == 4) {
    std::memcpy(pixels.data(), units, pixels.size_bytes());
  } else if (unit_bytes == 3) {
    const hn::CappedTag<std::uint8_t, 16> d;
    auto* out = reinterpret_cast<std::uint8_t*>(pixels.data());
    hn::Vec<decltype(d)> red;
    hn::Vec<decltype(d)> green;
    hn::Vec<decltype(d)> blue;
    for (std::size_t x = 0; x < pixels.size(); x += hn::Lanes(d)) {
      hn::LoadInterleaved3(d, units + 3 * x, red, green, blue);
      hn::StoreInterleaved4(red, green, blue, hn::Zero(d), d, out + 4 * x);
    }
  } else {
    for (std::uint32_t& pixel : pixels) {
      pixel = units[0] | units[sample_bytes] << 8 | units[sample_bytes + sample_bytes] << 16;
      units += unit_bytes;
    }
  }
}

}  // namespace pinfeed::vision::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pinfeed::vision::detail {

HWY_EXPORT(unfilter_row_here);
HWY_EXPORT(unpack_row_here);
HWY_EXPORT(copy_rgb_row_here);

void unfilter_row(PngFilter filter, const FilteredRow& row) {
  HWY_DYNAMIC_DISPATCH(unfilter_row_here)(filter, row);
}

void unpack_row(const std::uint8_t* packed, int sample_bits, int count, std::uint8_t* samples) {
  HWY_DYNAMIC_DISPATCH(unpack_row_here)(packed, sample_bits, count, samples);
}

void copy_rgb_row(const std::uint8_t* units, int unit_bytes, int sample_bytes,
                  std::span<std::uint32_t> pixels) {
  HWY_DYNAMIC_DISPATCH(copy_rgb_row_here)(units, unit_bytes, sample_bytes, pixels);
}

}  // namespace pinfeed::vision::detail
#endif
