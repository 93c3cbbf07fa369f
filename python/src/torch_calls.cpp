#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <pinfeed/detail/torch_calls.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

void bind_torch_calls(nb::module_& module) {
  namespace calls = vision::detail;
  using calls::LazyPicture;
  module.def("torch_resize", [](const LazyPicture& picture, int height, int width,
                                std::string_view mode, bool antialias) {
    return calls::torch_resize(picture, {height, width}, mode, antialias);
  });
  module.def("torch_blur", &calls::torch_blur);
  module.def("torch_grey", &calls::torch_grey);
  module.def("torch_saturation", &calls::torch_saturation);
  module.def("torch_contrast", &calls::torch_contrast);
  module.def("torch_sharpness", &calls::torch_sharpness);
  module.def("torch_hue", &calls::torch_hue);
  nb::class_<calls::AffineGrid>(module, "AffineGrid")
      .def("__init__", [](calls::AffineGrid* self, int height, int width, std::array<float, 6> map,
                          bool is_fused) {
        new (self) calls::AffineGrid{{height, width}, map, is_fused};
      });
  module.def("torch_warp", &calls::torch_warp);
  module.def("plane_warp", &calls::plane_warp, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("plane_map", &calls::plane_map);
  module.def("plane_sum", &calls::plane_sum);
  module.def("plane_resize", &calls::plane_resize);
  module.def("plane_average", [](const LazyPicture& plane, int height, int width) {
    return calls::plane_average(plane, {height, width});
  });
  module.def("plane_convolve", &calls::plane_convolve);
  module.def("plane_smooth", &calls::plane_smooth);
  module.def("plane_hue", [](const LazyPicture& red, const LazyPicture& green,
                             const LazyPicture& blue, float turns) {
    const auto planes = calls::plane_hue(red, green, blue, turns);
    return nb::make_tuple(planes[0], planes[1], planes[2]);
  });
}

}  // namespace pinfeed::python
