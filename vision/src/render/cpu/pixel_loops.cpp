#include "render/cpu/pixel_loops.hpp"

#include <algorithm>

#include "program/vector_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "render/cpu/pixel_loops.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file once for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pinfeed::vision::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The horizontal pass transposes this many rows, so that it too adds up whole vectors.
constexpr int kStripRows = 8;
constexpr Pixel kColourBytes = 0xffffff;

using PixelLanes = hn::CappedTag<Pixel, kStripRows>;
using SumLanes = hn::RebindToSigned<PixelLanes>;

HWY_INLINE void transpose_4x4(const Pixel* in, std::ptrdiff_t in_stride, Pixel* out,
                              std::ptrdiff_t out_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < 16; ++i) {
    out[i / 4 * out_stride + i % 4] = in[i % 4 * in_stride + i / 4] & kColourBytes;
  }
#else
  const hn::Full128<Pixel> d;
  const auto colours = hn::Set(d, kColourBytes);
  const auto row0 = hn::And(hn::LoadU(d, in), colours);
  const auto row1 = hn::And(hn::LoadU(d, in + in_stride), colours);
  const auto row2 = hn::And(hn::LoadU(d, in + 2 * in_stride), colours);
  const auto row3 = hn::And(hn::LoadU(d, in + 3 * in_stride), colours);
  const auto left_even = hn::InterleaveLower(d, row0, row2);
  const auto left_odd = hn::InterleaveLower(d, row1, row3);
  const auto right_even = hn::InterleaveUpper(d, row0, row2);
  const auto right_odd = hn::InterleaveUpper(d, row1, row3);
  hn::StoreU(hn::InterleaveLower(d, left_even, left_odd), d, out);
  hn::StoreU(hn::InterleaveUpper(d, left_even, left_odd), d, out + out_stride);
  hn::StoreU(hn::InterleaveLower(d, right_even, right_odd), d, out + 2 * out_stride);
  hn::StoreU(hn::InterleaveUpper(d, right_even, right_odd), d, out + 3 * out_stride);
#endif
}

/// It also clears each pixel's fourth byte.
HWY_INLINE void transpose(const Pixel* in, std::ptrdiff_t in_stride, int rows, int columns,
                          Pixel* out, std::ptrdiff_t out_stride) {
  const int block_rows = rows / 4 * 4;
  const int block_columns = columns / 4 * 4;
  for (int y = 0; y < block_rows; y += 4) {
    for (int x = 0; x < block_columns; x += 4) {
      transpose_4x4(in + y * in_stride + x, in_stride, out + x * out_stride + y, out_stride);
    }
  }
  for (int y = 0; y < rows; ++y) {
    for (int x = y < block_rows ? block_columns : 0; x < columns; ++x) {
      out[x * out_stride + y] = in[y * in_stride + x] & kColourBytes;
    }
  }
}

HWY_INLINE hn::Vec<PixelLanes> round_to_byte(hn::Vec<PixelLanes> sum) {
  const SumLanes d;
  const auto rounded = hn::ShiftRight<ResizeAxis::kWeightBits>(
      hn::Add(hn::BitCast(d, sum), hn::Set(d, 1 << (ResizeAxis::kWeightBits - 1))));
  return hn::BitCast(PixelLanes(), hn::Min(hn::Max(rounded, hn::Zero(d)), hn::Set(d, 255)));
}

/// The weighted sum of `taps` lines of pixels whose fourth byte is zero. `length` is a multiple of
/// kStripRows. A `kTaps` other than zero is `taps`, for the compiler to unroll.
template <int kTaps>
HWY_INLINE void blend_lines(const Pixel* lines, std::ptrdiff_t stride, const std::int32_t* weights,
                            int taps, Pixel* HWY_RESTRICT out, std::ptrdiff_t length) {
  const PixelLanes d;
  for (std::ptrdiff_t x = 0; x < length; x += static_cast<std::ptrdiff_t>(hn::Lanes(d))) {
    // No channel is masked out of its pixel: modulo 2^32, each sum holds 256 times the next, and
    // subtracting that once is cheaper than a mask for each tap.
    auto from_red = hn::Zero(d);
    auto from_green = hn::Zero(d);
    auto blue = hn::Zero(d);
#pragma GCC unroll 4
    for (int tap = 0; tap < (kTaps != 0 ? kTaps : taps); ++tap) {
      const auto weight = hn::Set(d, static_cast<Pixel>(weights[tap]));
      const auto pixels = hn::LoadU(d, lines + tap * stride + x);
      from_red = hn::Add(from_red, hn::Mul(weight, pixels));
      from_green = hn::Add(from_green, hn::Mul(weight, hn::ShiftRight<8>(pixels)));
      blue = hn::Add(blue, hn::Mul(weight, hn::ShiftRight<16>(pixels)));
    }
    const auto red = round_to_byte(hn::Sub(from_red, hn::ShiftLeft<8>(from_green)));
    const auto green = round_to_byte(hn::Sub(from_green, hn::ShiftLeft<8>(blue)));
    hn::StoreU(hn::Or(hn::Or(red, hn::ShiftLeft<8>(green)), hn::ShiftLeft<16>(round_to_byte(blue))),
               d, out + x);
  }
}

template <int kTaps>
HWY_INLINE void filter_lines_with(const AxisFilter& filter, const Pixel* in, Pixel* out,
                                  std::ptrdiff_t length) {
  const int taps = filter.taps;
  const std::int32_t* weights = filter.weights.data();
  for (const int first : filter.first) {
    blend_lines<kTaps>(in + first * length, length, weights, taps, out, length);
    weights += taps;
    out += length;
  }
}

/// Filters across lines of `length` pixels that lie one after another.
HWY_INLINE void filter_lines(const AxisFilter& filter, const Pixel* in, Pixel* out,
                             std::ptrdiff_t length) {
  switch (filter.taps) {
    case 2:
      return filter_lines_with<2>(filter, in, out, length);
    case 3:
      return filter_lines_with<3>(filter, in, out, length);
    case 4:
      return filter_lines_with<4>(filter, in, out, length);
    default:
      return filter_lines_with<0>(filter, in, out, length);
  }
}

/// The horizontal pass. It fills each row of `out` to its stride, and clears every fourth byte.
void filter_across(const Picture& in, const AxisFilter& filter, Scratch<Pixel>& memory, Pixel* out,
                   int stride) {
  const std::size_t strip_pixels = pixel_count({kStripRows, in.size.width + stride});
  Pixel* const strip = memory.take(strip_pixels);
  Pixel* const filtered = strip + pixel_count({kStripRows, in.size.width});
  std::fill_n(strip, strip_pixels, 0);
  for (int y = 0; y < in.size.height; y += kStripRows) {
    const int rows = std::min(kStripRows, in.size.height - y);
    transpose(in.at(0, y), in.stride, rows, in.size.width, strip, kStripRows);
    filter_lines(filter, strip, filtered, kStripRows);
    transpose(filtered, kStripRows, stride, rows, out + pixel_count({y, stride}), stride);
  }
}

/// The same, for a filter that changes nothing.
void copy_across(const Picture in, Pixel* out, int stride) {
  const PixelLanes d;
  const auto lanes = static_cast<int>(hn::Lanes(d));
  for (int y = 0; y < in.size.height; ++y, out += stride) {
    const Pixel* row = in.at(0, y);
    int x = 0;
    for (; x + lanes <= in.size.width; x += lanes) {
      hn::StoreU(hn::And(hn::LoadU(d, row + x), hn::Set(d, kColourBytes)), d, out + x);
    }
    for (; x < stride; ++x) out[x] = x < in.size.width ? row[x] & kColourBytes : 0;
  }
}

Picture resample_here(const Picture& in, const AxisFilter& horizontal, const AxisFilter& vertical,
                      ResampleMemory& memory, Scratch<Pixel>& result) {
  const Size size(static_cast<int>(vertical.first.size()),
                  static_cast<int>(horizontal.first.size()));
  const int stride = (size.width + kStripRows - 1) / kStripRows * kStripRows;
  const auto across = [&](Scratch<Pixel>& into) {
    Pixel* const out = into.take(pixel_count({in.size.height, stride}));
    if (horizontal.is_identity) {
      copy_across(in, out, stride);
    } else {
      filter_across(in, horizontal, memory.strip, out, stride);
    }
    return out;
  };
  if (vertical.is_identity) return {across(result), stride, whole_rect(size), size};

  const Pixel* narrowed = across(memory.narrowed);
  const Picture out{result.take(pixel_count({size.height, stride})), stride, whole_rect(size),
                    size};
  filter_lines(vertical, narrowed, out.pixels, stride);
  return out;
}

}  // namespace pinfeed::vision::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pinfeed::vision::detail {

HWY_EXPORT(resample_here);

Picture resample(const Picture& in, const AxisFilter& horizontal, const AxisFilter& vertical,
                 ResampleMemory& memory, Scratch<Pixel>& result) {
  return HWY_DYNAMIC_DISPATCH(resample_here)(in, horizontal, vertical, memory, result);
}

}  // namespace pinfeed::vision::detail
#endif
