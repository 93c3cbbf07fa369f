#pragma once

#include <array>
#include <vector>

#include <pinfeed/detail/lazy_picture.hpp>

// Pillow's calls on a lazy picture. Those that our operations do not cover throw
// std::invalid_argument or SampleError.

namespace pinfeed::vision::detail::pillow {

/// `box` is left, top, right and bottom.
LazyPicture resize(const LazyPicture& picture, Size size, Interpolation filter,
                   const std::array<float, 4>& box, bool as_pillow_13);
LazyPicture reduce(const LazyPicture& picture, Size block);
/// Image.transform with the six numbers of an affine map.
LazyPicture warp(const LazyPicture& picture, Size size, const std::array<double, 6>& map,
                 Interpolation filter, LazyPicture::Colour fill);
/// With the eight numbers of a perspective.
LazyPicture warp_in_perspective(const LazyPicture& picture, Size size,
                                const std::array<double, 8>& map, Interpolation filter,
                                LazyPicture::Colour fill);

LazyPicture to_grey(const LazyPicture& picture);
LazyPicture to_hsv(const LazyPicture& picture);
LazyPicture from_hsv(const LazyPicture& picture);
LazyPicture autocontrast(const LazyPicture& picture);
LazyPicture equalize(const LazyPicture& picture);

/// ImageFilter.Kernel, with 9 or 25 weights.
LazyPicture convolve(const LazyPicture& picture, const std::vector<float>& weights, float divisor,
                     float offset);
LazyPicture gaussian_blur(const LazyPicture& picture, float sigma_x, float sigma_y);
LazyPicture box_blur(const LazyPicture& picture, float radius_x, float radius_y);

/// Every pixel is the picture's mean grey, with which ImageEnhance.Contrast blends it.
LazyPicture mean_grey(const LazyPicture& picture);
LazyPicture blend(const LazyPicture& base, const LazyPicture& picture, float factor);

}  // namespace pinfeed::vision::detail::pillow
