#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <pinfeed/detail/opencv_calls.hpp>

#include "bytes.hpp"

namespace pinfeed::python {

/// Sizes are width and height, as OpenCV takes them.
void bind_opencv_calls(nb::module_& module) {
  namespace opencv = vision::detail::opencv;
  using vision::detail::LazyPicture;
  using Pair = std::pair<int, int>;
  module
      .def("cv_resize",
           [](const LazyPicture& picture, Pair size, int interpolation, double fx, double fy) {
             return opencv::resize(picture, {size.second, size.first}, interpolation, fx, fy);
           })
      .def("cv_warp",
           [](const LazyPicture& picture, Pair size, const std::vector<double>& matrix, int flags,
              int border, LazyPicture::Colour fill, int lanes) {
             return opencv::warp(picture, {size.second, size.first}, matrix, flags, border, fill,
                                 lanes);
           })
      .def("cv_add_border",
           [](const LazyPicture& picture, int top, int bottom, int left, int right, int border,
              LazyPicture::Colour fill) {
             return opencv::add_border(picture, {left, top, right, bottom}, border, fill);
           })
      .def("cv_to_grey", &opencv::to_grey)
      .def("cv_to_hsv", &opencv::to_hsv)
      .def("cv_from_hsv", &opencv::from_hsv)
      .def("cv_to_lab", &opencv::to_lab)
      .def("cv_from_lab", &opencv::from_lab)
      .def("cv_equalize", &opencv::equalize)
      .def("cv_clahe",
           [](const LazyPicture& picture, double clip_limit, Pair grid) {
             return opencv::clahe(picture, clip_limit, {grid.second, grid.first});
           })
      .def("cv_median_blur", &opencv::median_blur)
      .def(
          "cv_filter",
          [](const LazyPicture& picture, Pair taps, const std::vector<float>& weights, int border) {
            return opencv::filter(picture, {taps.second, taps.first}, weights, border);
          })
      .def("cv_separable_filter",
           [](const LazyPicture& picture, const std::vector<float>& across,
              const std::vector<float>& down, bool is_symmetric, int border) {
             return opencv::separable_filter(picture, across, down, is_symmetric, border);
           })
      .def("cv_add_weighted", &opencv::add_weighted)
      .def("cv_box_blur",
           [](const LazyPicture& picture, Pair taps, int border) {
             return opencv::box_blur(picture, {taps.second, taps.first}, border);
           })
      .def("cv_gaussian_blur", [](const LazyPicture& picture, Pair taps, double sigma_x,
                                  double sigma_y, int border) {
        return opencv::gaussian_blur(picture, {taps.second, taps.first}, sigma_x, sigma_y, border);
      });
}

}  // namespace pinfeed::python
