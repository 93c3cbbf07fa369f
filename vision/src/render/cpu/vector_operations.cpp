#include "render/cpu/vector_operations.hpp"

#include <algorithm>
#include <vector>

#include "program/vector_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "render/cpu/vector_operations.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file once for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pinfeed::vision::detail::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128 || HWY_HAVE_SCALABLE || !HWY_HAVE_FLOAT64

bool run_with_vectors_here(const Operation& /*operation*/, const PixelGrid& /*in*/,
                           const Picture& /*out*/) {
  return false;
}

#else

namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A lane holds one pixel, or one number for each pixel.
constexpr hn::ScalableTag<std::int32_t> kInts;
constexpr hn::ScalableTag<Pixel> kWords;
constexpr hn::ScalableTag<float> kFloats;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(kInts));
using Ints = hn::Vec<hn::ScalableTag<std::int32_t>>;
using Floats = hn::Vec<hn::ScalableTag<float>>;

HWY_INLINE Ints ints(std::uint32_t value) { return hn::BitCast(kInts, hn::Set(kWords, value)); }
HWY_INLINE Floats floats(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats to_floats(Ints values) { return hn::ConvertTo(kFloats, values); }
HWY_INLINE Ints truncated(Floats values) { return hn::ConvertTo(kInts, values); }
HWY_INLINE Ints load_pixels(const Pixel* from) {
  return hn::BitCast(kInts, hn::LoadU(kWords, from));
}

/// Fills with zeros.
template <int kBits>
HWY_INLINE Ints shift_down(Ints values) {
  return hn::BitCast(kInts, hn::ShiftRight<kBits>(hn::BitCast(kWords, values)));
}

struct Colours {
  Ints red;
  Ints green;
  Ints blue;

  HWY_INLINE static Colours of(Ints pixels) {
    return {hn::And(pixels, ints(255)), hn::And(shift_down<8>(pixels), ints(255)),
            hn::And(shift_down<16>(pixels), ints(255))};
  }
  HWY_INLINE Ints pixels() const {
    return hn::Or(hn::Or(red, hn::ShiftLeft<8>(green)), hn::ShiftLeft<16>(blue));
  }
  HWY_INLINE Ints grey() const {
    const Ints sum = hn::Add(hn::Add(hn::Mul(red, ints(19595)), hn::Mul(green, ints(38470))),
                             hn::Mul(blue, ints(7471)));
    return shift_down<16>(hn::Add(sum, ints(0x8000)));
  }
};

/// As ChannelSums.
struct ColourSums {
  Ints red_and_blue;
  Ints green;

  HWY_INLINE static ColourSums of(const Pixel* from) {
    const Ints pixels = load_pixels(from);
    return {hn::And(pixels, ints(0xff00ff)), hn::And(pixels, ints(0xff00))};
  }
  HWY_INLINE ColourSums plus(const ColourSums& other) const {
    return {hn::Add(red_and_blue, other.red_and_blue), hn::Add(green, other.green)};
  }
  HWY_INLINE Colours colours() const {
    return {hn::And(red_and_blue, ints(0xffff)), shift_down<8>(green),
            shift_down<16>(red_and_blue)};
  }
};

HWY_INLINE Ints blend_levels(Ints base, Ints level, float factor) {
  const Floats change = hn::Mul(floats(factor), to_floats(hn::Sub(level, base)));
  return truncated(hn::Min(hn::Max(hn::Add(to_floats(base), change), floats(0)), floats(255)));
}

HWY_INLINE Ints blend_colours(const Colours& base, const Colours& image, float factor) {
  return Colours{blend_levels(base.red, image.red, factor),
                 blend_levels(base.green, image.green, factor),
                 blend_levels(base.blue, image.blue, factor)}
      .pixels();
}

// Each pixels_at() makes the kLanes pixels from (x, y) on, which are at least margin_of() from the
// left and right edges.

HWY_INLINE int margin_of(const SharpnessOp& /*op*/) { return 1; }
HWY_INLINE int margin_of(const BoxBlurOp& op) { return op.vertical ? 0 : op.radius + 1; }
template <class Op>
HWY_INLINE int margin_of(const Op& /*op*/) {
  return 0;
}

HWY_INLINE const Pixel* address_in(const PixelGrid& in, int x, int y) {
  return in.pixels + std::ptrdiff_t{y} * in.stride + x;
}

/// Brightness and contrast, as a function of one pixel.
struct BlendWithLevel {
  int base;
  float factor;

  Pixel pixel(Pixel in) const {
    return rgb_pixel(blend(base, byte_of(in, 0), factor), blend(base, byte_of(in, 1), factor),
                     blend(base, byte_of(in, 2), factor));
  }
};

HWY_INLINE Ints pixels_at(const BlendWithLevel& op, const PixelGrid& in, int x, int y) {
  const Ints base = ints(op.base);
  return blend_colours({base, base, base}, Colours::of(load_pixels(address_in(in, x, y))),
                       op.factor);
}

HWY_INLINE Ints pixels_at(const SaturationOp& op, const PixelGrid& in, int x, int y) {
  const Colours image = Colours::of(load_pixels(address_in(in, x, y)));
  const Ints grey = image.grey();
  return blend_colours({grey, grey, grey}, image, op.factor);
}

/// The whole part of the exact product of 255 and a float from 0 to 1, as 256 x - x.
HWY_INLINE Ints times_255(Floats x) {
  const Floats larger = hn::Mul(x, floats(256));
  const Floats whole = hn::Floor(larger);
  return truncated(
      hn::Sub(whole, hn::IfThenElseZero(hn::Lt(hn::Sub(larger, whole), x), floats(1))));
}

/// The dividend is under 2^24, and no quotient is near enough to the next integer to round to it.
HWY_INLINE Ints dimmed(Floats value, Floats saturation, Floats part) {
  const Floats kept = hn::Sub(floats(65025), hn::Mul(saturation, part));
  return truncated(hn::Div(hn::Add(hn::Mul(value, kept), floats(32512)), floats(65025)));
}

/// Floats give the bytes of HueOp's doubles, for every colour.
HWY_INLINE Ints pixels_at(const HueOp& op, const PixelGrid& in, int x, int y) {
  const auto [red, green, blue] = Colours::of(load_pixels(address_in(in, x, y)));
  const Ints value = hn::Max(red, hn::Max(green, blue));
  const Floats range = to_floats(hn::Sub(value, hn::Min(red, hn::Min(green, blue))));
  // A grey gets the saturation 0, which brings it back whatever its hue.
  const Floats saturation =
      to_floats(times_255(hn::Div(range, hn::Max(to_floats(value), floats(1)))));

  const auto is_red = hn::Eq(red, value);
  const auto is_green = hn::Eq(green, value);
  const Ints sixths = hn::IfThenZeroElse(is_red, hn::IfThenElse(is_green, ints(2), ints(4)));
  const Ints next = hn::IfThenElse(is_red, green, hn::IfThenElse(is_green, blue, red));
  const Ints previous = hn::IfThenElse(is_red, blue, hn::IfThenElse(is_green, red, green));
  const Floats middle =
      hn::Div(to_floats(hn::Sub(value, hn::Max(next, previous))), hn::Max(range, floats(1)));
  const Floats sum = hn::IfThenElse(hn::RebindMask(kFloats, hn::Gt(previous, next)),
                                    hn::Add(to_floats(hn::Sub(sixths, ints(1))), middle),
                                    hn::Sub(to_floats(hn::Add(sixths, ints(1))), middle));
  const Floats turns =
      hn::Add(hn::Div(sum, floats(6)), hn::IfThenElseZero(hn::Lt(sum, floats(0)), floats(1)));
  const Ints hue = hn::And(hn::Add(times_255(turns), ints(op.shift)), ints(255));

  // Dividing by 255 is multiplying by a little over 257 / 2^16.
  const Ints sixth = shift_down<16>(hn::Add(hn::Mul(hue, ints(6 * 257)), ints(257)));
  const Ints part = hn::Sub(hn::Mul(hue, ints(6)), hn::Mul(sixth, ints(255)));
  const auto is_odd = hn::TestBit(sixth, ints(1));
  const Ints low = dimmed(to_floats(value), saturation, floats(255));
  const Ints between = dimmed(to_floats(value), saturation,
                              to_floats(hn::IfThenElse(is_odd, part, hn::Sub(ints(255), part))));
  const Ints second = hn::IfThenElse(is_odd, low, between);
  const Ints third = hn::IfThenElse(is_odd, between, low);
  const Ints leader = shift_down<1>(hn::Add(sixth, ints(1)));
  return hn::IfThenElse(
      hn::Eq(leader, ints(1)), Colours{third, value, second}.pixels(),
      hn::IfThenElse(hn::Eq(leader, ints(2)), Colours{second, third, value}.pixels(),
                     Colours{value, second, third}.pixels()));
}

/// (sum + 6) / 13, for a sum of 13 bytes.
HWY_INLINE Ints thirteenth(Ints sum) {
  return shift_down<16>(hn::Mul(hn::Add(sum, ints(6)), ints(5042)));
}

HWY_INLINE Ints pixels_at(const SharpnessOp& op, const PixelGrid& in, int x, int y) {
  const Pixel* centre = address_in(in, x, y);
  if (y == 0 || y == in.height - 1) return load_pixels(centre);
  ColourSums sums = ColourSums::of(centre);
  sums = sums.plus(sums);
  sums = sums.plus(sums);
  for (const Pixel* row : {centre - in.stride, centre, centre + in.stride}) {
    sums =
        sums.plus(ColourSums::of(row - 1)).plus(ColourSums::of(row).plus(ColourSums::of(row + 1)));
  }
  const auto [red, green, blue] = sums.colours();
  return blend_colours({thirteenth(red), thirteenth(green), thirteenth(blue)},
                       Colours::of(load_pixels(centre)), op.factor);
}

/// The two pixels that are `distance` from (x, y), along the blur.
HWY_INLINE ColourSums pair_at(const BoxBlurOp& op, const PixelGrid& in, int x, int y,
                              int distance) {
  const Pixel* before =
      op.vertical ? address_in(in, x, larger(y - distance, 0)) : address_in(in, x - distance, y);
  const Pixel* after = op.vertical ? address_in(in, x, smaller(y + distance, in.height - 1))
                                   : address_in(in, x + distance, y);
  return ColourSums::of(before).plus(ColourSums::of(after));
}

HWY_INLINE Ints weigh_box(const BoxBlurOp& op, Ints box, Ints edges) {
  const auto whole = hn::Mul(hn::BitCast(kWords, box), hn::Set(kWords, op.weight));
  const auto parts = hn::Mul(hn::BitCast(kWords, edges), hn::Set(kWords, op.edge_weight));
  return hn::BitCast(kInts,
                     hn::ShiftRight<24>(hn::Add(hn::Add(whole, parts), hn::Set(kWords, 1U << 23))));
}

HWY_INLINE Ints pixels_at(const BoxBlurOp& op, const PixelGrid& in, int x, int y) {
  ColourSums sums = ColourSums::of(address_in(in, x, y));
  for (int distance = 1; distance <= op.radius; ++distance) {
    sums = sums.plus(pair_at(op, in, x, y, distance));
  }
  const Colours box = sums.colours();
  const Colours edges = pair_at(op, in, x, y, op.radius + 1).colours();
  return Colours{weigh_box(op, box.red, edges.red), weigh_box(op, box.green, edges.green),
                 weigh_box(op, box.blue, edges.blue)}
      .pixels();
}

HWY_INLINE Ints pixels_at(const NearestWarpOp& op, const PixelGrid& in, int x, int y) {
  const auto source = [&](int axis) HWY_ATTR {
    const auto steps = hn::Mul(hn::Iota(kWords, 0), hn::Set(kWords, op.m[axis]));
    const auto start = hn::Set(kWords, op.m[axis + 2] + x * op.m[axis] + y * op.m[axis + 1]);
    return hn::ShiftRight<16>(hn::BitCast(kInts, hn::Add(start, steps)));
  };
  const Ints column = source(0);
  const Ints row = source(3);
  const auto inside =
      hn::And(hn::Gt(hn::Min(column, row), ints(~0U)),
              hn::And(hn::Lt(column, ints(in.width)), hn::Lt(row, ints(in.height))));
  const Ints index = hn::IfThenElseZero(inside, hn::Add(hn::Mul(row, ints(in.stride)), column));
  return hn::IfThenElse(inside, hn::BitCast(kInts, hn::GatherIndex(kWords, in.pixels, index)),
                        ints(op.fill));
}

HWY_INLINE Ints pixels_at(const SwizzleOp& op, const PixelGrid& in, int x, int y) {
  const Ints pixels = load_pixels(address_in(in, x, y));
  const auto channel = [&](int c) HWY_ATTR {
    return hn::And(hn::ShiftRightSame(pixels, 8 * op.sources[c]), ints(255));
  };
  return Colours{channel(0), channel(1), channel(2)}.pixels();
}

HWY_INLINE Ints pixels_at(const LookUpOp& op, const PixelGrid& in, int x, int y) {
  const auto [red, green, blue] = Colours::of(load_pixels(address_in(in, x, y)));
  const auto look_up = [&](Ints levels, std::uint32_t byte) HWY_ATTR {
    return hn::And(hn::GatherIndex(kInts, in.tables + op.levels, levels), ints(byte));
  };
  return hn::Or(hn::Or(look_up(red, 0xff), look_up(green, 0xff00)), look_up(blue, 0xff0000));
}

#include "render/cpu/float_vectors.hpp"

/// The operation and the grids are copies, so that no store can be thought to change them.
template <class Op>
void run_rows(const Op op, const PixelGrid in, const Picture out) {
  const int first = smaller(margin_of(op), out.size.width);
  const int end = out.size.width - 2 * first >= kLanes ? out.size.width - first : first;
  for (int y = 0; y < out.size.height; ++y) {
    Pixel* row = out.at(0, y);
    for (int next = first; next < end; next += kLanes) {
      // The last vector overlaps the one before.
      const int x = smaller(next, end - kLanes);
      hn::StoreU(hn::BitCast(kWords, pixels_at(op, in, x, y)), kWords, row + x);
    }
    for (int x = first > 0 ? 0 : end; x < out.size.width; x = x + 1 == first ? end : x + 1) {
      if constexpr (ColourOp<Op>) {
        row[x] = op.pixel(in.at(x, y));
      } else {
        row[x] = op.at(in, x, y);
      }
    }
  }
}

int mean_grey(const PixelGrid& in) {
  std::uint64_t sum = 0;
  for (int y = 0; y < in.height; ++y) {
    Ints sums = ints(0);
    int x = 0;
    for (; x + kLanes <= in.width; x += kLanes) {
      sums = hn::Add(sums, Colours::of(load_pixels(address_in(in, x, y))).grey());
    }
    sum += hn::GetLane(hn::SumOfLanes(kInts, sums));
    for (; x < in.width; ++x) sum += grey_level(in.at(x, y));
  }
  const std::uint64_t pixels = pixel_count({in.height, in.width});
  return static_cast<int>((2 * sum + pixels) / (2 * pixels));
}

// In the filtered warp a lane holds one channel of a pixel, as a double.
constexpr hn::CappedTag<double, 4> kDoubles;
constexpr hn::Rebind<std::int32_t, hn::CappedTag<double, 4>> kChannels;
constexpr hn::Rebind<std::uint8_t, hn::CappedTag<double, 4>> kBytes;
using Doubles = hn::Vec<hn::CappedTag<double, 4>>;

/// As FilteredWarpOp::between.
template <std::size_t kTaps>
HWY_INLINE Doubles between(const std::array<Doubles, kTaps>& p, double fraction) {
  const Doubles t = hn::Set(kDoubles, fraction);
  if constexpr (kTaps == 2) {
    return hn::Add(p[0], hn::Mul(hn::Sub(p[1], p[0]), t));
  } else {
    const auto& [a, b, c, d] = p;
    const Doubles fall = hn::Sub(a, b);
    const Doubles square = hn::Sub(hn::Add(hn::Add(fall, fall), c), d);
    const Doubles cube = hn::Add(hn::Sub(hn::Sub(b, a), c), d);
    const Doubles slope = hn::Add(hn::Sub(c, a), hn::Mul(t, hn::Add(square, hn::Mul(t, cube))));
    return hn::Add(b, hn::Mul(t, slope));
  }
}

HWY_INLINE Doubles load_channels(const Pixel* pixel, int channel) {
  const auto bytes = hn::LoadU(kBytes, reinterpret_cast<const std::uint8_t*>(pixel) + channel);
  return hn::PromoteTo(kDoubles, hn::PromoteTo(kChannels, bytes));
}

/// `tap` is the pixel at or before the point.
template <int kTaps>
HWY_INLINE Doubles along_row(const Pixel* tap, int channel, double t) {
  if (t == 0) return load_channels(tap, channel);
  std::array<Doubles, kTaps> levels;
#pragma GCC unroll 4
  for (int i = 0; i < kTaps; ++i) levels[i] = load_channels(tap + 1 - kTaps / 2 + i, channel);
  return between(levels, t);
}

template <int kTaps>
HWY_INLINE void interpolate(const Pixel* tap, std::ptrdiff_t stride, double across, double down,
                            Pixel* out) {
  for (int channel = 0; channel < 3; channel += static_cast<int>(hn::Lanes(kDoubles))) {
    Doubles levels;
    if (down == 0) {
      levels = along_row<kTaps>(tap, channel, across);
    } else {
      std::array<Doubles, kTaps> rows;
#pragma GCC unroll 4
      for (int i = 0; i < kTaps; ++i) {
        rows[i] = along_row<kTaps>(tap + (1 - kTaps / 2 + i) * stride, channel, across);
      }
      levels = between(rows, down);
    }
    hn::StoreU(hn::DemoteTo(kBytes, hn::DemoteTo(kChannels, levels)), kBytes,
               reinterpret_cast<std::uint8_t*>(out) + channel);
  }
}

template <int kTaps>
void warp_rows(const FilteredWarpOp op, const PixelGrid in, const Picture out) {
  constexpr int kReach = kTaps / 2;
  for (int y = 0; y < out.size.height; ++y) {
    Pixel* row = out.at(0, y);
    for (int x = 0; x < out.size.width; ++x) {
      const double u = op.m[0] * (x + 0.5) + op.m[1] * (y + 0.5) + op.m[2] - 0.5;
      const double v = op.m[3] * (x + 0.5) + op.m[4] * (y + 0.5) + op.m[5] - 0.5;
      // Only where no tap lies past an edge.
      if (u >= kReach - 1 && u < in.width - kReach && v >= kReach - 1 && v < in.height - kReach) {
        interpolate<kTaps>(address_in(in, static_cast<int>(u), static_cast<int>(v)), in.stride,
                           u - std::floor(u), v - std::floor(v), row + x);
      } else {
        row[x] = op.at(in, x, y);
      }
    }
  }
}

#include "render/cpu/opencv_vectors.hpp"

}  // namespace

bool run_with_vectors_here(const Operation& operation, const PixelGrid& in, const Picture& out) {
  if (const auto* brightness = std::get_if<BrightnessOp>(&operation)) {
    run_rows(BlendWithLevel{0, brightness->factor}, in, out);
  } else if (const auto* contrast = std::get_if<ContrastOp>(&operation)) {
    run_rows(BlendWithLevel{mean_grey(in), contrast->factor}, in, out);
  } else if (const auto* saturation = std::get_if<SaturationOp>(&operation)) {
    run_rows(*saturation, in, out);
  } else if (const auto* hue = std::get_if<HueOp>(&operation)) {
    run_rows(*hue, in, out);
  } else if (const auto* sharpness = std::get_if<SharpnessOp>(&operation)) {
    run_rows(*sharpness, in, out);
  } else if (const auto* blur = std::get_if<BoxBlurOp>(&operation)) {
    run_rows(*blur, in, out);
  } else if (const auto* nearest = std::get_if<NearestWarpOp>(&operation)) {
    // A lane must hold the index of any pixel.
    if (pixel_count({in.height, in.stride}) > INT32_MAX) return false;
    run_rows(*nearest, in, out);
  } else if (const auto* warp = std::get_if<FilteredWarpOp>(&operation)) {
    (warp->cubic ? warp_rows<4> : warp_rows<2>)(*warp, in, out);
  } else if (const auto* map = std::get_if<FloatMapOp>(&operation)) {
    run_rows(*map, in, out);
  } else if (const auto* sum = std::get_if<FloatSumOp>(&operation)) {
    run_rows(*sum, in, out);
  } else if (const auto* plane_hue = std::get_if<FloatHueOp>(&operation)) {
    run_rows(*plane_hue, in, out);
  } else if (const auto* filter = std::get_if<FloatFilterOp>(&operation)) {
    const bool is_listed = filter->kind == FloatFilterOp::Kind::listed;
    const bool is_even = filter->vertical || (is_listed && filter->radius < in.width);
    (is_even ? filter_rows : filter_columns)(*filter, in, out);
  } else if (const auto* swizzle = std::get_if<SwizzleOp>(&operation)) {
    run_rows(*swizzle, in, out);
  } else if (const auto* look_up = std::get_if<LookUpOp>(&operation)) {
    run_rows(*look_up, in, out);
  } else if (const auto* grid = std::get_if<TorchWarpOp>(&operation)) {
    run_each_pixel(*grid, in, out);
  } else {
    return run_opencv(operation, in, out);
  }
  return true;
}

#endif

}  // namespace pinfeed::vision::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pinfeed::vision::detail {

HWY_EXPORT(run_with_vectors_here);

bool run_with_vectors(const Operation& operation, const PixelGrid& in, const Picture& out) {
  return HWY_DYNAMIC_DISPATCH(run_with_vectors_here)(operation, in, out);
}

}  // namespace pinfeed::vision::detail
#endif
