#include <pinfeed/detail/opencv_calls.hpp>

#include <bit>

#include "program/ops/opencv/blur.hpp"
#include "program/ops/opencv/resize.hpp"
#include "program/ops/opencv/warp.hpp"
#include "table/recorded/picture_node.hpp"
#include "table/recorded/picture_part.hpp"

namespace pinfeed::vision::detail::opencv {
namespace {

template <class Value>
Value covered(std::optional<Value> value, const char* what) {
  require(value.has_value(), what);
  return *std::move(value);  // NOLINT(bugprone-unchecked-optional-access)
}

PaddingMode border_numbered(int number) {
  using enum PaddingMode;
  require(number >= 0 && number <= 4 && number != 3, "the border is not covered");
  return std::array{constant, edge, symmetric, constant, reflect}[number];
}

Resize::Filter filter_numbered(int number) {
  using enum Resize::Filter;
  require((number >= 0 && number <= 3) || number == 6, "the interpolation is not covered");
  return number == 6 ? nearest_exact : std::array{nearest, linear, cubic, area}[number];
}

template <class Op>
LazyPicture coloured(const LazyPicture& picture, const Op& op) {
  require(picture.channels() == 3, "the picture must have three channels");
  return picture.then([op](ProgramBuilder& builder) { builder.add(op); });
}

LazyPicture blurred(const LazyPicture& picture, const std::optional<Blur>& blur) {
  return picture.then([blur = covered(blur, "the blur is not covered")](ProgramBuilder& builder) {
    blur.add_to(builder);
  });
}

template <class Op>
LazyPicture through_curves(const LazyPicture& picture, bool is_bgr) {
  require(picture.channels() == 3, "the picture must have three channels");
  return picture.then([is_bgr](ProgramBuilder& builder) {
    builder.add(Op{is_bgr ? 2 : 0, builder.add_table(Op::make_curves())});
  });
}

/// With all that a filter of these taps reads around it.
LazyPicture with_margin(const LazyPicture& picture, Size taps, int border) {
  const int left = taps.width / 2;
  const int top = taps.height / 2;
  return add_border(picture, {left, top, taps.width - 1 - left, taps.height - 1 - top}, border, 0);
}

/// Of each row, after a loop that takes this many bytes at once.
Tail tail_after(int vector_bytes, const LazyPicture& picture) {
  const int row_bytes = picture.size().width * picture.channels();
  return {row_bytes - row_bytes % vector_bytes, picture.channels()};
}

std::vector<std::int32_t> weight_bits(std::span<const float> weights, float most) {
  std::vector<std::int32_t> bits;
  float sum = 0;
  for (const float weight : weights) {
    sum += std::fabs(weight);
    bits.push_back(std::bit_cast<std::int32_t>(weight));
  }
  require(sum <= most, "the weights are too large");
  return bits;
}

/// A window of a resize's result, whose input is the part that it reads.
class ResizedWindow final : public Windowed {
 public:
  ResizedWindow(const Resize& resize, Rect window) : resize_(resize), window_(window) {}

  Rect reach(Rect part) const override {
    const Rect held = resize_.reach(window_);
    return shifted_rect(resize_.reach(in_result(part)), -held.x, -held.y);
  }

  LazyPicture window_of(const LazyPicture& reached, Rect part) const override {
    const Rect window = in_result(part);
    auto node = make_node(
        reached, size_of_rect(window),
        [resize = resize_, window](ProgramBuilder& builder) { resize.add_to(builder, window); });
    node->windowed = std::make_unique<ResizedWindow>(resize_, window);
    return {std::move(node), reached.channels()};
  }

 private:
  Rect in_result(Rect part) const { return shifted_rect(part, window_.x, window_.y); }

  Resize resize_;
  Rect window_;
};

}  // namespace

LazyPicture resize(const LazyPicture& picture, Size size, int interpolation, double fx, double fy) {
  const Resize::Filter filter = filter_numbered(interpolation);
  require(std::min(size.width, size.height) > 0 && std::max(size.width, size.height) <= kMaxSide,
          "the size is empty or too large");
  const auto fits = [](int from, double factor, int to) { return std::rint(from * factor) == to; };
  require((fx == 0 && fy == 0) || (fits(picture.size().width, fx, size.width) &&
                                   fits(picture.size().height, fy, size.height)),
          "the factors do not give the size");
  if (size == picture.size()) return picture;
  const Resize call(picture.size(), size, filter, picture.channels(), fx, fy);
  require(call.is_covered(), "the resize is not covered");
  const Rect all = whole_rect(size);
  return without_large_leaves(
      ResizedWindow(call, all).window_of(part_of(picture, call.reach(all)), all));
}

LazyPicture warp(const LazyPicture& picture, Size size, std::span<const double> matrix, int flags,
                 int border, LazyPicture::Colour fill, int lanes) {
  constexpr int kLinear = 1;
  constexpr int kInverseMap = 16;
  require((flags & ~(kLinear | kInverseMap)) == 0, "the interpolation is not covered");
  require(std::min(size.width, size.height) > 0, "the size is empty");
  const Warp::Options options{(flags & kLinear) != 0, (flags & kInverseMap) != 0,
                              border_numbered(border),
                              picture.channels() == 1 ? grey_pixel(fill & 0xff) : fill, lanes};
  const Warp call =
      covered(Warp::make(picture.size(), size, matrix, options), "the map is not covered");
  return part_of(picture, call.reach()).then([call](ProgramBuilder& builder) {
    call.add_to(builder);
  });
}

LazyPicture add_border(const LazyPicture& picture, Padding padding, int border,
                       LazyPicture::Colour fill) {
  const auto [left, top, right, bottom] = padding;
  const auto [least, most] = std::minmax({left, top, right, bottom});
  require(least >= 0 && most <= kMaxSide, "a side of the border is negative or too large");
  return picture.crop(-left, -top, left + picture.size().width + right,
                      top + picture.size().height + bottom, fill, border_numbered(border));
}

LazyPicture to_grey(const LazyPicture& picture, bool is_bgr) {
  return coloured(picture, GreyOp{is_bgr ? 2 : 0}).as_channels(1);
}

LazyPicture to_hsv(const LazyPicture& picture, bool is_bgr) {
  return coloured(picture, ToHsvOp{is_bgr ? 2 : 0});
}

LazyPicture from_hsv(const LazyPicture& picture, bool is_bgr, int lanes) {
  require(lanes > 0, "the vectors must have a width");
  return coloured(picture, FromHsvOp{is_bgr ? 2 : 0, picture.size().width / lanes * lanes});
}

LazyPicture to_lab(const LazyPicture& picture, bool is_bgr) {
  return through_curves<ToLabOp>(picture, is_bgr);
}

LazyPicture from_lab(const LazyPicture& picture, bool is_bgr) {
  return through_curves<FromLabOp>(picture, is_bgr);
}

LazyPicture add_weighted(const LazyPicture& first, float alpha, const LazyPicture& second,
                         float beta, float gamma, int tail_bytes) {
  require(first.size() == second.size() && first.channels() == second.channels(),
          "the pictures differ in shape");
  for (const float weight : {alpha, beta, gamma})
    require(std::fabs(weight) <= kMaxFactor, "a weight is too large");
  const auto size_bytes = static_cast<int>(pixel_count(first.size()) * first.channels());
  const AddWeightedOp op{
      alpha, beta, gamma, {size_bytes - clamp_to(tail_bytes, 0, size_bytes), first.channels()}};
  return first.then([op](ProgramBuilder& builder) { builder.add(op); }, second);
}

LazyPicture box_blur(const LazyPicture& picture, Size taps, int border) {
  return blurred(picture, Blur::box(taps, border_numbered(border)));
}

LazyPicture gaussian_blur(const LazyPicture& picture, Size taps, double sigma_x, double sigma_y,
                          int border) {
  return blurred(picture, Blur::gaussian(taps, sigma_x, sigma_y, border_numbered(border)));
}

LazyPicture median_blur(const LazyPicture& picture, int taps) {
  constexpr int kEdge = 1;
  require(taps % 2 == 1 && taps <= MedianOp::kMostTaps, "the size is not covered");
  const MedianOp op{picture.size(), taps};
  return with_margin(picture, Size(taps), kEdge).then([op](ProgramBuilder& builder) {
    builder.add(op);
  });
}

LazyPicture filter(const LazyPicture& picture, Size taps, std::span<const float> weights,
                   int border) {
  // OpenCV takes a Fourier transform for more.
  constexpr std::size_t kMostWeights = 129;
  require(!weights.empty() && weights.size() <= kMostWeights && pixel_count(taps) == weights.size(),
          "the size is not covered");
  const FilterOp op{picture.size(), taps, 0, tail_after(4, picture)};
  return with_margin(picture, taps, border)
      .then([op, bits = weight_bits(weights, kMaxFactor)](ProgramBuilder& builder) {
        FilterOp placed = op;
        placed.weights = builder.add_table(bits);
        builder.add(placed);
      });
}

LazyPicture separable_filter(const LazyPicture& picture, std::span<const float> across,
                             std::span<const float> down, bool is_symmetric, int border) {
  const Size taps(static_cast<int>(down.size()), static_cast<int>(across.size()));
  require(std::min(across.size(), down.size()) > 0 &&
              std::max(across.size(), down.size()) <= Blur::kMostTaps &&
              (!is_symmetric || taps.height % 2 == 1),
          "the size is not covered");
  // Their product times 255 fits an int.
  constexpr float kMostSum = 2500;
  std::vector<std::int32_t> bits = weight_bits(across, kMostSum);
  std::ranges::copy(weight_bits(down, kMostSum), std::back_inserter(bits));
  const SeparableFilterOp op{picture.size(),         taps,        0, tail_after(32, picture),
                             tail_after(4, picture), is_symmetric};
  return with_margin(picture, taps, border).then([op, bits](ProgramBuilder& builder) {
    SeparableFilterOp placed = op;
    placed.weights = builder.add_table(bits);
    builder.add(placed);
  });
}

LazyPicture equalize(const LazyPicture& picture) {
  require(picture.channels() == 1, "the picture must be grey");
  return picture.then([](ProgramBuilder& builder) { builder.add(EqualizeOp{}); });
}

LazyPicture clahe(const LazyPicture& picture, double clip_limit, Size grid) {
  constexpr int kReflect = 4;
  constexpr int kMostTilesASide = 64;
  require(picture.channels() == 1, "the picture must be grey");
  require(std::min(grid.width, grid.height) > 0 &&
              std::max(grid.width, grid.height) <= kMostTilesASide && clip_limit <= kMaxFactor,
          "the grid or the limit is not covered");
  const int right = grid.width - picture.size().width % grid.width;
  const int bottom = grid.height - picture.size().height % grid.height;
  // Where only one side divides evenly, that gets a whole pixel more for each tile.
  const LazyPicture tiled = Size(bottom, right) == grid
                                ? picture
                                : add_border(picture, {0, 0, right, bottom}, kReflect, 0);
  const Size tile(tiled.size().height / grid.height, tiled.size().width / grid.width);
  require(pixel_count(tile) <= TileCountOp::kMostTilePixels, "the tiles are too large");
  const int pixels = tile.width * tile.height;
  const int limit =
      clip_limit > 0 ? std::max(static_cast<int>(clip_limit * pixels / 256), 1) : pixels;
  // Not by then(), which would have the worker make so small a picture of a large decoded one.
  const LazyPicture tables(
      make_node(tiled,
                [=](ProgramBuilder& builder) {
                  builder.add(TileCountOp{{grid.width * grid.height, 256}, tile});
                  builder.add(TileTableOp{pixels, limit});
                }),
      1);
  const TileMixOp op{grid, 1 / static_cast<float>(tile.width), 1 / static_cast<float>(tile.height)};
  return picture.then([op](ProgramBuilder& builder) { builder.add(op); }, tables);
}

}  // namespace pinfeed::vision::detail::opencv
