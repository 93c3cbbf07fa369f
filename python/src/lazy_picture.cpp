#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>

#include <pinfeed/detail/pillow_calls.hpp>

#include "bytes.hpp"

namespace pinfeed::python {
namespace {

namespace pillow = vision::detail::pillow;
using vision::Size;
using vision::detail::ByteStrides;
using vision::detail::LazyPicture;
using Strides = std::array<std::ptrdiff_t, 3>;
/// Width and height.
using Sides = std::pair<int, int>;

Size size_of(Sides sides) { return {sides.second, sides.first}; }

std::span<const std::uint8_t> levels_of(const nb::bytes& bytes) {
  return {static_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

std::uint8_t* levels_at(std::uintptr_t address) {
  return reinterpret_cast<std::uint8_t*>(memory_at(address));
}

ByteStrides packed(Size size, int channels) {
  return {std::ptrdiff_t{size.width} * channels, channels, 1};
}

LazyPicture from_bytes(const nb::bytes& bytes, int width, int height, int channels) {
  const ByteStrides strides = packed({height, width}, channels);
  if (std::cmp_not_equal(bytes.size(), strides.row * height))
    throw nb::value_error("the bytes do not have the picture's size");
  return LazyPicture::from_pixels(levels_of(bytes).data(), {height, width}, channels, strides);
}

nb::bytes to_bytes(const LazyPicture& picture) {
  const ByteStrides strides = packed(picture.size(), picture.channels());
  nb::bytes bytes(static_cast<const void*>(nullptr), strides.row * picture.size().height);
  auto* const first = reinterpret_cast<std::uint8_t*>(PyBytes_AsString(bytes.ptr()));
  {
    const ReleasedGil released;
    picture.render(first, strides);
  }
  return bytes;
}

/// By Pillow's number.
vision::Interpolation filter_numbered(std::size_t number) {
  using enum vision::Interpolation;
  return std::array{nearest, lanczos, bilinear, bicubic, box, hamming}.at(number);
}

void bind_pillow_calls(nb::class_<LazyPicture>& type) {
  type.def("resize",
           [](const LazyPicture& picture, Sides size, std::size_t filter,
              const std::array<float, 4>& box, bool as_pillow_13) {
             return pillow::resize(picture, size_of(size), filter_numbered(filter), box,
                                   as_pillow_13);
           })
      .def("reduce", [](const LazyPicture& picture,
                        Sides block) { return pillow::reduce(picture, size_of(block)); })
      .def("warp",
           [](const LazyPicture& picture, Sides size, const std::array<double, 6>& map,
              std::size_t filter, LazyPicture::Colour fill) {
             return pillow::warp(picture, size_of(size), map, filter_numbered(filter), fill);
           })
      .def("warp_in_perspective",
           [](const LazyPicture& picture, Sides size, const std::array<double, 8>& map,
              std::size_t filter, LazyPicture::Colour fill) {
             return pillow::warp_in_perspective(picture, size_of(size), map,
                                                filter_numbered(filter), fill);
           })
      .def("to_grey", &pillow::to_grey)
      .def("to_hsv", &pillow::to_hsv)
      .def("from_hsv", &pillow::from_hsv)
      .def("autocontrast", &pillow::autocontrast)
      .def("equalize", &pillow::equalize)
      .def("convolve", &pillow::convolve)
      .def("gaussian_blur", &pillow::gaussian_blur)
      .def("box_blur", &pillow::box_blur)
      .def("mean_grey", &pillow::mean_grey)
      .def("blend", &pillow::blend);
}

}  // namespace

void bind_lazy_picture(nb::module_& module) {
  nb::class_<LazyPicture> type(module, "LazyPicture");
  type.def_static("from_file",
                  [](const nb::bytes& file, const nb::bytes& name) {
                    const auto bytes = span_of(file);
                    std::string text(name.c_str(), name.size());
                    const ReleasedGil released;
                    return LazyPicture::from_file(bytes, std::move(text));
                  })
      .def_static("from_pixels",
                  [](std::uintptr_t address, int width, int height, int channels, Strides strides) {
                    return LazyPicture::from_pixels(levels_at(address), {height, width}, channels,
                                                    {strides[0], strides[1], strides[2]});
                  })
      .def_static("from_bytes", &from_bytes)
      .def_static("canvas",
                  [](int width, int height, int channels, LazyPicture::Colour colour) {
                    return LazyPicture::canvas({height, width}, channels, colour);
                  })
      .def_static("merge", &LazyPicture::merge)
      .def_prop_ro("width", [](const LazyPicture& picture) { return picture.size().width; })
      .def_prop_ro("height", [](const LazyPicture& picture) { return picture.size().height; })
      .def_prop_ro("size",
                   [](const LazyPicture& picture) {
                     return Sides(picture.size().width, picture.size().height);
                   })
      .def_prop_ro("channels", &LazyPicture::channels)
      .def_prop_ro("identity",
                   [](const LazyPicture& picture) {
                     return reinterpret_cast<std::uintptr_t>(picture.identity());
                   })
      .def_prop_ro("plain_colour", &LazyPicture::plain_colour)
      .def_prop_ro("exif_orientation", &LazyPicture::exif_orientation)
      .def("as_channels", &LazyPicture::as_channels)
      .def(
          "crop",
          [](const LazyPicture& picture, int x, int y, int width, int height,
             LazyPicture::Colour fill, const std::string& mode) {
            return picture.crop(x, y, width, height, fill,
                                choose<vision::PaddingMode>(
                                    "mode", mode, {"constant", "edge", "reflect", "symmetric"}));
          },
          "x"_a, "y"_a, "width"_a, "height"_a, "fill"_a = 0, "mode"_a = "constant")
      .def("flip", &LazyPicture::flip)
      .def("transpose", &LazyPicture::transpose)
      .def("pick", &LazyPicture::pick)
      .def("look_up", [](const LazyPicture& picture,
                         const nb::bytes& table) { return picture.look_up(levels_of(table)); })
      .def("choose_channels",
           [](const LazyPicture& picture, const std::vector<int>& numbers) {
             return picture.choose_channels(numbers);
           })
      .def("paste", &LazyPicture::paste)
      .def("fill", &LazyPicture::fill)
      .def("look_up_pair",
           [](const LazyPicture& picture, const LazyPicture& other, const nb::bytes& table) {
             return picture.look_up_pair(other, levels_of(table));
           })
      .def(
          "render",
          [](const LazyPicture& picture, std::uintptr_t address, Strides strides) {
            picture.render(levels_at(address), {strides[0], strides[1], strides[2]});
          },
          WithoutGil())
      .def("to_bytes", &to_bytes);
  bind_pillow_calls(type);
}

}  // namespace pinfeed::python
