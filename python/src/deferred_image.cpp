#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include <pinfeed/detail/deferred_images.hpp>
#include <pinfeed/detail/png_checks.hpp>
#include <pinfeed/detail/unsupported_image.hpp>

#include "bytes.hpp"

namespace pinfeed::python {
namespace {

using vision::detail::BatchTable;
using vision::detail::DeferredImage;
using vision::detail::DeferredPlacer;
using vision::detail::DeferredRecipe;
using vision::detail::MovableFile;
using vision::detail::SeededFile;

template <class T, int kDimensions>
using Array = nb::ndarray<T, nb::ndim<kDimensions>, nb::c_contig, nb::device::cpu>;

std::string_view text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

nb::bytes read_image_file(const nb::bytes& path) {
  const std::string name(text_of(path));
  if (name.find('\0') != std::string::npos) throw nb::value_error("embedded null byte");
  nb::bytes bytes;
  std::optional<ReleasedGil> released(std::in_place);
  vision::detail::read_image_file(name, [&](std::size_t size_bytes) {
    released.reset();
    bytes = nb::bytes(static_cast<const void*>(nullptr), size_bytes);
    const std::span room(reinterpret_cast<std::byte*>(PyBytes_AsString(bytes.ptr())), size_bytes);
    released.emplace();
    return room;
  });
  released.reset();
  return bytes;
}

void render(const DeferredRecipe& recipe, const nb::bytes& file, const nb::bytes& name,
            std::uint64_t seed, const std::vector<std::uintptr_t>& addresses) {
  const SeededFile seeded{span_of(file), text_of(name), seed};
  const ReleasedGil released;
  recipe.render(seeded, memory_at(addresses));
}

DeferredImage defer(const DeferredRecipe& recipe, const nb::bytes& file, const nb::bytes& name,
                    std::uint64_t seed, bool was_decoded, bool verifies) {
  const SeededFile seeded{span_of(file), text_of(name), seed};
  // Its last owner is this, or the image's Python object. Either ends with the GIL held.
  const auto held =
      std::make_shared<std::pair<MovableFile, nb::bytes>>(MovableFile{seeded.bytes}, file);
  const ReleasedGil released;
  DeferredImage image = recipe.defer(seeded, was_decoded, verifies);
  image.file = {held, &held->first};
  image.drop_needless_file();
  return image;
}

void move_mask(const DeferredRecipe& recipe, const nb::bytes& file, const nb::bytes& name,
               std::uint64_t seed, std::size_t view, const Array<const std::uint8_t, 2>& classes,
               const nb::bytes& mask_name, std::uint8_t fill, bool as_torch,
               std::uint8_t implicit_fill, const Array<std::uint8_t, 2>& out) {
  const vision::Image mask{static_cast<int>(classes.shape(1)),
                           static_cast<int>(classes.shape(0)),
                           1,
                           {classes.data(), classes.data() + classes.size()}};
  recipe.move_mask({span_of(file), text_of(name), seed}, view, {&mask, text_of(mask_name)},
                   {fill, as_torch, implicit_fill}, out.data());
}

std::vector<bool> move_objects(const DeferredRecipe& recipe, const nb::bytes& file,
                               const nb::bytes& name, std::uint64_t seed, std::size_t view,
                               std::size_t steps, const Array<float, 2>& boxes,
                               const Array<float, 3>& points,
                               const std::vector<int>& flip_indices) {
  return recipe.move_objects(
      {span_of(file), text_of(name), seed}, view, steps,
      {{boxes.data(), boxes.size()}, {points.data(), points.size()}, flip_indices});
}

}  // namespace

void bind_deferred_image(nb::module_& module) {
  const nb::exception<vision::detail::UnsupportedImage> unsupported(module, "UnsupportedImage",
                                                                    module.attr("SampleError"));
  // Before any worker is forked.
  vision::detail::share_png_checks();
  module.def("read_image_file", &read_image_file);
  module.def("check_jpeg_scans", [](const nb::bytes& file, const nb::bytes& name) {
    vision::detail::check_scans(span_of(file), text_of(name));
  });
  module.def("list_png_chunks", [](const nb::bytes& file) {
    nb::list chunks;
    for (const auto& [name, at, length] : vision::detail::list_png_chunks(text_of(file)))
      chunks.append(nb::make_tuple(nb::bytes(name.data(), name.size()), at, length));
    return chunks;
  });
  module.def("is_plain_jpeg",
             [](const nb::bytes& file) { return vision::detail::is_plain_jpeg(span_of(file)); });
  nb::class_<DeferredImage>(module, "DeferredImage", nb::dynamic_attr())
      .def("shape",
           [](const DeferredImage& image, std::size_t view, int height, int width) {
             return image.shape(view, {height, width});
           })
      .def("digest", &DeferredImage::digest)
      .def("sampled_digest", &DeferredImage::sampled_digest)
      .def("render", [](DeferredImage& image, std::size_t view, std::uintptr_t address) {
        image.render(view, memory_at(address));
      });
  nb::class_<BatchTable>(module, "BatchTable")
      .def(nb::init<>())
      .def("add_tensor", &BatchTable::add_tensor)
      .def("place_bytes",
           [](BatchTable& table, std::uintptr_t address, std::size_t size_bytes,
              std::uint32_t tensor, std::size_t offset_bytes) {
             table.place_bytes({memory_at(address), size_bytes}, tensor, offset_bytes);
           })
      .def("render", [](BatchTable& table, const std::vector<std::uintptr_t>& addresses) {
        table.render(memory_at(addresses));
      });
  nb::class_<DeferredPlacer>(module, "DeferredPlacer")
      .def(nb::init<BatchTable&>(), nb::keep_alive<1, 2>())
      .def(
          "place",
          [](DeferredPlacer& placer, const DeferredImage& image, std::size_t view,
             std::uint32_t tensor, std::size_t offset_bytes, int height, int width) {
            placer.place(image, view, tensor, offset_bytes, {height, width});
          },
          "image"_a, "view"_a, "tensor"_a, "offset"_a, "height"_a = 0, "width"_a = 0);
  nb::class_<DeferredRecipe>(module, "DeferredRecipe")
      .def(nb::init<std::vector<vision::Transform>, bool, std::string_view>())
      .def("shapes", &DeferredRecipe::shapes)
      .def("may_flip", &DeferredRecipe::may_flip)
      .def("render", &render)
      .def("defer", &defer)
      .def("move_mask", &move_mask)
      .def("move_objects", &move_objects);
}

}  // namespace pinfeed::python
