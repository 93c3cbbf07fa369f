#include <pinfeed/detail/torch_calls.hpp>

#include <algorithm>
#include <numeric>

#include "program/ops/torch/gaussian_weights.hpp"
#include "program/program_builder.hpp"
#include "table/recorded/picture_node.hpp"

namespace pinfeed::vision::detail {
namespace {

using PlaneFilter = FloatFilterOp::Kind;
using BlendForm = TorchBlendOp::Form;

void require_side(int side) { require(side > 0 && side <= kMaxSide, "a side is out of range"); }

/// `names` are those of the enumerators, in order.
template <class Enum>
Enum enumerator_named(std::string_view name, std::initializer_list<std::string_view> names) {
  const auto* const found = std::ranges::find(names, name);
  require(!name.empty() && found != names.end(), "there is no such filter or kind");
  return static_cast<Enum>(found - names.begin());
}

template <class Op>
LazyPicture followed_by(const LazyPicture& picture, const Op& op) {
  return picture.then([op](ProgramBuilder& builder) { builder.add(op); });
}

/// A later crop or resize leaves this to the GPU, up to full HD. The worker would otherwise render
/// it then, once for each plane.
template <class Op>
LazyPicture followed_by(const LazyPicture& picture, const Op& op, const LazyPicture& other) {
  constexpr std::size_t kMostKeptPixels = 1 << 21;
  auto node = make_node(
      picture, [op](ProgramBuilder& builder) { builder.add(op); }, &other);
  if (node->kept_pixels <= kMostKeptPixels) node->kept_pixels = 0;
  return {std::move(node), std::max(picture.channels(), other.channels())};
}

LazyPicture blend_with(const LazyPicture& picture, const LazyPicture& other, double factor,
                       BlendForm form, bool other_is_float = false) {
  require(factor >= 0 && factor <= kMaxFactor, "the factor is out of range");
  const TorchBlendOp op{form, other_is_float, static_cast<float>(factor),
                        static_cast<float>(1 - factor)};
  return followed_by(picture, op, other).as_channels(picture.channels());
}

Size with_side(Size size, bool vertical, int length) {
  require_side(length);
  return vertical ? Size(length, size.width) : Size(size.height, length);
}

/// The weights are the bits of floats.
LazyPicture convolve_plane(const LazyPicture& plane, const std::vector<std::int32_t>& across,
                           const std::vector<std::int32_t>& down) {
  return plane.then([=](ProgramBuilder& builder) {
    for (const auto* weights : {&across, &down}) {
      builder.add(FloatFilterOp{.size = builder.size(),
                                .vertical = weights == &down,
                                .kind = PlaneFilter::listed,
                                .radius = static_cast<int>(weights->size() / 2),
                                .weights = builder.add_table(*weights)});
    }
  });
}

}  // namespace

LazyPicture torch_resize(const LazyPicture& picture, Size size, std::string_view mode,
                         bool antialias) {
  require_side(size.width);
  require_side(size.height);
  const auto filter = enumerator_named<Interpolation>(
      mode, {"bilinear", "bicubic", "nearest", "", "", "", "nearest-exact"});
  if (size == picture.size()) return picture;
  const Arithmetic arithmetic = antialias ? Arithmetic::torch : Arithmetic::torch_without_antialias;
  return picture.then_on_each_channel(
      [=](ProgramBuilder& builder) { builder.resize(size, filter, arithmetic); });
}

LazyPicture torch_blur(const LazyPicture& picture, std::array<int, 2> sizes,
                       std::array<float, 2> sigmas, bool is_plane) {
  const std::array sides{picture.size().width, picture.size().height};
  for (const int axis : {0, 1}) {
    require(sizes[axis] % 2 == 1 && sizes[axis] <= kMaxKernelSize && sizes[axis] / 2 < sides[axis],
            "the kernel's size is out of range");
    require(sigmas[axis] >= 1 / kMaxFactor && sigmas[axis] <= kMaxFactor, "sigma is out of range");
  }
  const std::vector<std::int32_t> across = gaussian_weights(sizes[0], sigmas[0]);
  const std::vector<std::int32_t> down = gaussian_weights(sizes[1], sigmas[1]);
  if (is_plane) return convolve_plane(picture, across, down);
  return picture.then([=](ProgramBuilder& builder) { add_convolution(builder, across, down); });
}

LazyPicture torch_grey(const LazyPicture& picture, bool is_v2) {
  return picture.channels() == 1 ? picture
                                 : followed_by(picture, TorchGreyOp{is_v2}).as_channels(1);
}

LazyPicture torch_saturation(const LazyPicture& picture, double factor, bool is_v2) {
  return blend_with(picture, torch_grey(picture, is_v2), factor,
                    is_v2 ? BlendForm::fused : BlendForm::plain);
}

LazyPicture torch_contrast(const LazyPicture& picture, double factor, bool is_v2) {
  std::array<float, 256> levels{};
  std::iota(levels.begin(), levels.end(), 0.0F);
  const LazyPicture mean = plane_average(plane_of(torch_grey(picture, is_v2), levels), 1);
  return blend_with(picture, mean, factor, is_v2 ? BlendForm::fused : BlendForm::plain, true);
}

LazyPicture torch_sharpness(const LazyPicture& picture, double factor, bool is_v2) {
  return blend_with(picture, followed_by(picture, SharpnessOp{0}), factor,
                    is_v2 ? BlendForm::difference : BlendForm::plain);
}

LazyPicture torch_hue(const LazyPicture& picture, float turns) {
  require(std::abs(turns) <= 0.5F, "the hue is out of range");
  return followed_by(picture, TorchHueOp{turns});
}

LazyPicture torch_warp(const LazyPicture& picture, const AffineGrid& grid,
                       LazyPicture::Colour fill) {
  return followed_by(picture, TorchWarpOp{grid.size, grid.map, grid.is_fused, false, false, fill});
}

LazyPicture plane_of(const LazyPicture& picture, std::span<const float> values) {
  require(picture.channels() == 1 && values.size() == 256, "it takes one channel and 256 values");
  std::array<std::uint8_t, std::size_t{3} * 256> table{};
  for (std::size_t i = 0; i < table.size(); ++i)
    table[i] = channel_of(pack_float(values[i % 256]), static_cast<int>(i / 256));
  return picture.as_channels(3).look_up(table);
}

LazyPicture plane_map(const LazyPicture& plane, std::string_view kind, float a, float b) {
  const FloatMapOp op{
      enumerator_named<FloatMapOp::Kind>(kind, {"linear", "clamp", "solarize", "round", "level"}),
      a, b};
  return followed_by(plane, op).as_channels(op.kind == FloatMapOp::Kind::level ? 1 : 3);
}

LazyPicture plane_sum(const LazyPicture& plane, float share, const LazyPicture& other,
                      float other_share) {
  require(other.size() == plane.size() || other.size() == Size(1), "the sizes differ");
  return followed_by(plane, FloatSumOp{share, other_share}, other);
}

LazyPicture plane_resize(const LazyPicture& plane, bool vertical, int length, float scale,
                         float shift, bool is_cubic, bool antialias) {
  const auto in = static_cast<float>(vertical ? plane.size().height : plane.size().width);
  require(scale >= 0 && scale <= in && shift >= -0.5F &&
              shift + scale * static_cast<float>(length - 1) <= in - 0.5F,
          "the outputs lie outside the plane");
  return followed_by(
      plane, FloatFilterOp{with_side(plane.size(), vertical, length), vertical,
                           antialias ? PlaneFilter::antialiased : PlaneFilter::narrow, is_cubic,
                           scale, shift});
}

LazyPicture plane_average(const LazyPicture& plane, Size size) {
  // Downwards first, where neighbouring threads read neighbouring pixels.
  const FloatFilterOp down{with_side(plane.size(), true, size.height), true, PlaneFilter::area};
  const FloatFilterOp across{with_side(size, false, size.width), false, PlaneFilter::area};
  return plane.then([=](ProgramBuilder& builder) {
    builder.add(down);
    builder.add(across);
  });
}

LazyPicture plane_convolve(const LazyPicture& plane, const std::vector<float>& across,
                           const std::vector<float>& down) {
  const auto centred = [](const std::vector<float>& weights) {
    require(!weights.empty() && weights.size() <= kMaxKernelSize,
            "the kernel's size is out of range");
    std::vector<std::int32_t> bits(weights.size() | 1);
    std::ranges::transform(weights, bits.begin(),
                           [](float weight) { return std::bit_cast<std::int32_t>(weight); });
    return bits;
  };
  const auto columns = static_cast<int>(across.size());
  const auto rows = static_cast<int>(down.size());
  const Size size = plane.size();
  return convolve_plane(plane, centred(across), centred(down))
      .crop(columns / 2, rows / 2, size.width - columns + 1, size.height - rows + 1);
}

LazyPicture plane_smooth(const LazyPicture& plane) {
  const Size size = plane.size();
  if (std::min(size.width, size.height) <= 2) return plane;
  const std::vector<std::int32_t> box(3, std::bit_cast<std::int32_t>(1.0F));
  const LazyPicture smooth =
      plane_sum(convolve_plane(plane, box, box), 1.0F / 13, plane, 4.0F / 13);
  return plane.paste(smooth.crop(1, 1, size.width - 2, size.height - 2), 1, 1);
}

LazyPicture plane_warp(const LazyPicture& plane, const AffineGrid& grid, bool is_linear,
                       std::optional<float> fill) {
  return followed_by(plane, TorchWarpOp{grid.size, grid.map, grid.is_fused, is_linear,
                                        fill.has_value(), pack_float(fill.value_or(0))});
}

std::array<LazyPicture, 3> plane_hue(const LazyPicture& red, const LazyPicture& green,
                                     const LazyPicture& blue, float turns) {
  const Size size = red.size();
  require(green.size() == size && blue.size() == size, "the sizes differ");
  require(std::abs(turns) <= 0.5F, "the hue is out of range");
  const LazyPicture both = red.crop(0, 0, size.width, 2 * size.height).paste(green, 0, size.height);
  const auto plane = [&](int channel) {
    return followed_by(both, FloatHueOp{size, channel, turns}, blue);
  };
  return {plane(0), plane(1), plane(2)};
}

}  // namespace pinfeed::vision::detail
