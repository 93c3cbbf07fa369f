#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <pinfeed/detail/lazy_picture.hpp>

// torch's and torchvision's calls on pictures. A plane is a picture that holds one float in each
// pixel. Wrong arguments throw std::invalid_argument.

namespace pinfeed::vision::detail {

/// torch's interpolate on uint8, exactly. `mode` is torch's name for the filter.
LazyPicture torch_resize(const LazyPicture& picture, Size size, std::string_view mode,
                         bool antialias);

/// Sizes and sigmas are across and then down.
LazyPicture torch_blur(const LazyPicture& picture, std::array<int, 2> sizes,
                       std::array<float, 2> sigmas, bool is_plane);

LazyPicture torch_grey(const LazyPicture& picture, bool is_v2);
LazyPicture torch_saturation(const LazyPicture& picture, double factor, bool is_v2);
LazyPicture torch_contrast(const LazyPicture& picture, double factor, bool is_v2);
LazyPicture torch_sharpness(const LazyPicture& picture, double factor, bool is_v2);
LazyPicture torch_hue(const LazyPicture& picture, float turns);

/// An affine grid for grid_sample, as in TorchWarpOp.
struct AffineGrid {
  Size size;
  std::array<float, 6> map;
  bool is_fused;
};
/// With the nearest filter.
LazyPicture torch_warp(const LazyPicture& picture, const AffineGrid& grid,
                       LazyPicture::Colour fill);

/// From a picture of one channel, and the 256 values of its levels.
LazyPicture plane_of(const LazyPicture& picture, std::span<const float> values);
/// `kind` is "linear", "clamp", "solarize", "round" or "level", as in FloatMapOp.
LazyPicture plane_map(const LazyPicture& plane, std::string_view kind, float a, float b);
/// `other` has the same size, or one pixel.
LazyPicture plane_sum(const LazyPicture& plane, float share, const LazyPicture& other,
                      float other_share);
/// Along one axis. Output i lies at i * scale + shift, counted from the centre of the first source.
LazyPicture plane_resize(const LazyPicture& plane, bool vertical, int length, float scale,
                         float shift, bool is_cubic, bool antialias);
/// torch's adaptive average.
LazyPicture plane_average(const LazyPicture& plane, Size size);
/// With the product of two lists of weights, wherever it fits into the plane.
LazyPicture plane_convolve(const LazyPicture& plane, const std::vector<float>& across,
                           const std::vector<float>& down);
/// The blurred image that sharpness blends with.
LazyPicture plane_smooth(const LazyPicture& plane);
LazyPicture plane_warp(const LazyPicture& plane, const AffineGrid& grid, bool is_linear,
                       std::optional<float> fill);
std::array<LazyPicture, 3> plane_hue(const LazyPicture& red, const LazyPicture& green,
                                     const LazyPicture& blue, float turns);

}  // namespace pinfeed::vision::detail
