#include <pinfeed/detail/pillow_calls.hpp>

#include <algorithm>
#include <bit>
#include <cmath>

#include "program/program_builder.hpp"
#include "table/recorded/picture_node.hpp"

namespace pinfeed::vision::detail::pillow {
namespace {

using Role = PictureNode::Role;

LazyPicture with_role(const LazyPicture& picture, Role role, LazyPicture::Call call) {
  auto node = make_node(picture, std::move(call));
  node->role = role;
  return {std::move(node), picture.channels()};
}

LazyPicture::Call adding(const Operation& operation) {
  return [operation](ProgramBuilder& builder) { builder.add(operation); };
}

LazyPicture blur(const LazyPicture& picture, BoxBlurOp across, BoxBlurOp down, int passes) {
  return picture.then([=](ProgramBuilder& builder) {
    for (int pass = 0; pass < 2 * passes; ++pass) builder.add(pass < passes ? across : down);
  });
}

AxisPart part_of(int length, float begin, float end) {
  require(begin >= 0 && begin < end && end <= static_cast<float>(length), "the box is not inside");
  return begin == 0 && end == static_cast<float>(length) ? AxisPart{} : AxisPart{begin, end};
}

void check_reach(float x, float y) {
  require(x >= 0 && y >= 0 && std::max(x, y) <= BoxBlurOp::kMaxSigma, "the blur is too wide");
}

Pixel checked_fill(const LazyPicture& picture, Size size, std::span<const double> map,
                   LazyPicture::Colour fill) {
  require(std::ranges::all_of(map, [](double value) { return std::fabs(value) < 1e9; }),
          "the map is out of range");
  return LazyPicture::canvas(size, picture.channels(), fill).plain_colour().value_or(0);
}

/// What the map adds to the first channel, if that is all that it does.
std::optional<int> hue_shift_of(const ChannelMap& map) {
  const int shift = map.level(0, 0);
  for (int in = 0; in < 256; ++in) {
    if (map.level(0, in) != (in + shift) % 256 || map.level(1, in) != in || map.level(2, in) != in)
      return std::nullopt;
  }
  return map.sources == ChannelMap::kInOrder ? std::optional(shift) : std::nullopt;
}

}  // namespace

LazyPicture resize(const LazyPicture& picture, Size size, Interpolation filter,
                   const std::array<float, 4>& box, bool as_pillow_13) {
  require(std::min(size.width, size.height) > 0, "the picture is empty");
  const AxisPart across = part_of(picture.size().width, box[0], box[2]);
  const AxisPart down = part_of(picture.size().height, box[1], box[3]);
  const bool is_whole = across.is_whole() && down.is_whole();
  if (is_whole && size == picture.size()) return picture;
  if (!is_whole && filter == Interpolation::nearest) {
    const double step_x = static_cast<double>(box[2] - box[0]) / size.width;
    const double step_y = static_cast<double>(box[3] - box[1]) / size.height;
    return warp(picture, size, {step_x, 0, box[0], 0, step_y, box[1]}, filter, 0);
  }
  const Arithmetic arithmetic = as_pillow_13 ? Arithmetic::pillow_13 : Arithmetic::pillow_12;
  return picture.then_on_each_channel(
      [=](ProgramBuilder& builder) { builder.resize(size, filter, arithmetic, across, down); });
}

LazyPicture reduce(const LazyPicture& picture, Size block) {
  // One thread of a kernel reads a whole block.
  constexpr int kLongestSide = 64;
  require(std::min(block.width, block.height) > 0 &&
              std::max(block.width, block.height) <= kLongestSide,
          "the factor is out of range");
  const Size size(divide_up(picture.size().height, block.height),
                  divide_up(picture.size().width, block.width));
  return picture.then(adding(ReduceOp{size, block}));
}

LazyPicture warp(const LazyPicture& picture, Size size, const Affine& map, Interpolation filter,
                 LazyPicture::Colour fill) {
  const Pixel colour = checked_fill(picture, size, map, fill);
  return picture.then([=](ProgramBuilder& builder) { builder.warp(map, size, filter, colour); });
}

LazyPicture warp_in_perspective(const LazyPicture& picture, Size size,
                                const std::array<double, 8>& map, Interpolation filter,
                                LazyPicture::Colour fill) {
  const Pixel colour = checked_fill(picture, size, map, fill);
  // Where the divisor is 0, what Pillow reads is not defined.
  for (const int x : {0, size.width}) {
    for (const int y : {0, size.height})
      require(map[6] * x + map[7] * y + 1 > 1e-6, "the horizon is in the picture");
  }
  const auto words = std::bit_cast<std::array<std::int32_t, 16>>(map);
  return picture.then([=](ProgramBuilder& builder) {
    builder.add(PerspectiveOp{size, builder.add_table(words), filter, colour});
  });
}

LazyPicture to_grey(const LazyPicture& picture) {
  if (picture.channels() == 1) return picture;
  return with_role(picture, Role::grey, [](ProgramBuilder& builder) { builder.make_grey(); })
      .as_channels(1);
}

LazyPicture to_hsv(const LazyPicture& picture) {
  return with_role(picture.as_channels(3), Role::hsv, adding(ToHsvOp{}));
}

LazyPicture from_hsv(const LazyPicture& picture) {
  const PictureNode& last = *picture.node();
  const PictureNode& hsv = last.map ? *last.input : last;
  if (hsv.role == Role::hsv) {
    if (const auto shift = last.map ? hue_shift_of(*last.map) : 0)
      return LazyPicture(hsv.input, 3).then(adding(HueOp{*shift}));
  }
  return picture.as_channels(3).then(adding(FromHsvOp{}));
}

LazyPicture autocontrast(const LazyPicture& picture) {
  return picture.then(adding(AutocontrastOp{}));
}

LazyPicture equalize(const LazyPicture& picture) { return picture.then(adding(EqualizeOp{})); }

LazyPicture convolve(const LazyPicture& picture, const std::vector<float>& weights, float divisor,
                     float offset) {
  require(weights.size() == 9 || weights.size() == 25, "a kernel has 9 or 25 weights");
  if (weights == std::vector<float>{1, 1, 1, 1, 5, 1, 1, 1, 1} && divisor == 13 && offset == 0)
    return with_role(picture, Role::smooth, adding(SharpnessOp{0}));
  // Keeps the sum within an int.
  constexpr float kLargest = 1e5;
  require(std::fabs(offset) <= kLargest, "the offset is out of range");
  std::vector<std::int32_t> words;
  for (const float weight : weights) {
    require(std::fabs(weight / divisor) <= kLargest, "a weight is out of range");
    words.push_back(std::bit_cast<std::int32_t>(weight / divisor));
  }
  return picture.then([offset, words = std::move(words)](ProgramBuilder& builder) {
    builder.add(KernelOp{words.size() == 9 ? 1 : 2, builder.add_table(words), offset});
  });
}

LazyPicture gaussian_blur(const LazyPicture& picture, float sigma_x, float sigma_y) {
  check_reach(sigma_x, sigma_y);
  return blur(picture, BoxBlurOp::for_sigma(sigma_x, false), BoxBlurOp::for_sigma(sigma_y, true),
              3);
}

LazyPicture box_blur(const LazyPicture& picture, float radius_x, float radius_y) {
  check_reach(radius_x, radius_y);
  return blur(picture, BoxBlurOp::for_reach(radius_x, false), BoxBlurOp::for_reach(radius_y, true),
              1);
}

LazyPicture mean_grey(const LazyPicture& picture) {
  return with_role(picture, Role::mean_grey, adding(ContrastOp{0}));
}

LazyPicture blend(const LazyPicture& base, const LazyPicture& picture, float factor) {
  require(std::fabs(factor) <= kMaxFactor, "the factor is out of range");
  require(base.size() == picture.size(), "the pictures differ in size");
  // ImageEnhance blends with one of these.
  const PictureNode& first = *base.node();
  const Role role = first.input == picture.node() ? first.role : Role::other;
  if (first.colour == Pixel{0}) return picture.then(adding(BrightnessOp{factor}));
  if (role == Role::grey) return picture.then(adding(SaturationOp{factor}));
  if (role == Role::mean_grey) return picture.then(adding(ContrastOp{factor}));
  if (role == Role::smooth) return picture.then(adding(SharpnessOp{factor}));
  return picture.then(adding(BlendOp{factor}), base);
}

}  // namespace pinfeed::vision::detail::pillow
