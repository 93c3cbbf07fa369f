#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <pinfeed/detail/named_step.hpp>
#include <pinfeed/detail/step_error.hpp>
#include <pinfeed/vision.hpp>

#include "bindings.hpp"
#include "images.hpp"

namespace pinfeed::python {
namespace {

using vision::detail::NamedStep;

void make_step(NamedStep* self, const std::string& name, const nb::kwargs& given) {
  std::map<std::string, vision::detail::StepValue> arguments;
  for (const auto& [key, value] : given) {
    // What fits no type goes as text, which its step refuses if it has that argument.
    auto& argument = arguments[nb::cast<std::string>(key)];
    if (!nb::try_cast(value, argument)) argument = std::string(nb::repr(value).c_str());
  }
  try {
    new (self) NamedStep(vision::detail::make_step(name, arguments));
  } catch (const vision::detail::WrongArgument& wrong) {
    const char* const argument = wrong.name.c_str();
    throw nb::type_error(
        nb::str("cannot take {!r} for its {}.").format(given[argument], argument).c_str());
  }
}

void make_transform(vision::Transform* self, const std::vector<NamedStep>& steps,
                    const std::string& dtype, const std::string& layout, std::string field,
                    bool record_geometry, bool as_torchvision_v2, const std::string& collate,
                    int size_divisible) {
  vision::Transform transform{.dtype = dtype_named(dtype),
                              .layout = choose<vision::Layout>("layout", layout, {"nchw", "nhwc"}),
                              .field = std::move(field),
                              .record_geometry = record_geometry,
                              .as_torchvision_v2 = as_torchvision_v2,
                              .collate = position_of("collate", collate, {"pad", "list"}) == 0
                                             ? Collate::pad
                                             : Collate::list,
                              .size_divisible = size_divisible};
  for (const NamedStep& named : steps) transform.steps.push_back(named.step);
  new (self) vision::Transform(std::move(transform));
}

void make_pipeline(vision::ImagePipeline* self, std::vector<vision::Transform> views,
                   bool exif_orientation, std::size_t sync_points_bytes, bool refuse_deep_grey) {
  new (self) vision::ImagePipeline(std::move(views), {.exif_orientation = exif_orientation,
                                                      .sync_points_bytes = sync_points_bytes,
                                                      .refuse_deep_grey = refuse_deep_grey});
}

Images images_in_shards(const std::vector<std::filesystem::path>& patterns,
                        const vision::ImagePipeline& pipeline,
                        const std::optional<std::string>& image, const std::string& label) {
  vision::ShardMembers members{.label = label};
  if (image) members.image = *image;
  return Images::of(vision::ImageShards(open_shards(patterns, {}), pipeline, members));
}

/// Heights and widths.
using Pairs = std::vector<std::pair<int, int>>;

Pairs as_pairs(const std::vector<vision::Size>& sizes) {
  Pairs pairs;
  for (const auto [height, width] : sizes) pairs.emplace_back(height, width);
  return pairs;
}

std::vector<vision::Size> as_sizes(const Pairs& pairs) {
  std::vector<vision::Size> sizes;
  for (const auto& [height, width] : pairs) sizes.emplace_back(height, width);
  return sizes;
}

/// A StepError keeps its parts as attributes.
void raise_step_error(const std::exception_ptr& thrown, void* python_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const vision::detail::StepError& error) {
    const nb::handle type(static_cast<PyObject*>(python_type));
    const nb::object raised = type(error.what());
    raised.attr("step") = error.step;
    raised.attr("cause") = error.cause;
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

}  // namespace

void bind_vision(nb::module_& module) {
  const nb::exception<vision::detail::StepError> step_error(module, "StepError",
                                                            module.attr("Error"));
  nb::register_exception_translator(raise_step_error, step_error.ptr());
  nb::class_<NamedStep>(module, "Step").def("__init__", &make_step);
  module.def("step_names", &vision::detail::step_names);
  nb::class_<vision::Transform>(module, "Transform").def("__init__", &make_transform);
  nb::class_<vision::ImagePipeline>(module, "ImagePipeline").def("__init__", &make_pipeline);
  nb::class_<Images, AnyDataset>(module, "Images")
      .def(nb::init<const Images&>())
      .def(
          "_sizes", [](const Images& images) { return as_pairs(images.sizes()); }, WithoutGil());
  module.def("aspect_buckets", [](int resolution, int step, int min_side, int max_side) {
    return as_pairs(vision::aspect_buckets(resolution, step, min_side, max_side));
  });
  module.def("aspect_bucket_sampler", [](const Pairs& sizes, const Pairs& buckets) {
    return SamplerHandle{vision::aspect_bucket_sampler(as_sizes(sizes), as_sizes(buckets))};
  });
  module.def("image_folder", [](const FileList& files, const vision::ImagePipeline& pipeline) {
    return Images::of(vision::ImageFolder(files, pipeline));
  });
  module.def("image_shards", &images_in_shards, "patterns"_a, "pipeline"_a, "image"_a.none(),
             "label"_a, WithoutGil());
}

}  // namespace pinfeed::python
