#pragma once

#include <span>

#include <pinfeed/detail/lazy_picture.hpp>

// OpenCV's calls on a lazy picture, whose channels are in the order of the array that it stands
// for. Those that our operations do not cover throw std::invalid_argument.

namespace pinfeed::vision::detail::opencv {

/// `interpolation` is OpenCV's number. `fx` and `fy` are 0 unless the call gave no size.
LazyPicture resize(const LazyPicture& picture, Size size, int interpolation, double fx, double fy);

/// `matrix` has 6 or 9 values. `flags` and `border` are OpenCV's numbers. `lanes` is the width of
/// OpenCV 5's vector loop, and 0 for OpenCV 4.
LazyPicture warp(const LazyPicture& picture, Size size, std::span<const double> matrix, int flags,
                 int border, LazyPicture::Colour fill, int lanes);
LazyPicture add_border(const LazyPicture& picture, Padding padding, int border,
                       LazyPicture::Colour fill);

LazyPicture to_grey(const LazyPicture& picture, bool is_bgr);
LazyPicture to_hsv(const LazyPicture& picture, bool is_bgr);
/// `lanes` is the width of OpenCV's vector loop.
LazyPicture from_hsv(const LazyPicture& picture, bool is_bgr, int lanes);
LazyPicture to_lab(const LazyPicture& picture, bool is_bgr);
LazyPicture from_lab(const LazyPicture& picture, bool is_bgr);
/// The last `tail_bytes` are rounded as OpenCV's scalar loop does.
LazyPicture add_weighted(const LazyPicture& first, float alpha, const LazyPicture& second,
                         float beta, float gamma, int tail_bytes);

LazyPicture box_blur(const LazyPicture& picture, Size taps, int border);
LazyPicture gaussian_blur(const LazyPicture& picture, Size taps, double sigma_x, double sigma_y,
                          int border);
LazyPicture median_blur(const LazyPicture& picture, int taps);
/// The weights go row by row.
LazyPicture filter(const LazyPicture& picture, Size taps, std::span<const float> weights,
                   int border);
/// `is_symmetric` tells whether `down` was so before it became floats.
LazyPicture separable_filter(const LazyPicture& picture, std::span<const float> across,
                             std::span<const float> down, bool is_symmetric, int border);

LazyPicture equalize(const LazyPicture& picture);
/// `grid` counts the tiles.
LazyPicture clahe(const LazyPicture& picture, double clip_limit, Size grid);

}  // namespace pinfeed::vision::detail::opencv
