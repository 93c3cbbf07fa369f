#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>

#include <pinfeed/vision.hpp>

#include "bindings.hpp"

namespace pinfeed::python {
namespace {

/// Opaque, so that nanobind needs to know none of the alternatives.
struct StepHandle {
  vision::Step step;
};

using Sides = std::array<int, 2>;
using Range = std::array<double, 2>;

vision::Interpolation interpolation_named(const std::string& name) {
  return choose<vision::Interpolation>("interpolation", name, {"bilinear", "bicubic"});
}

void bind_steps(nb::module_& module) {
  nb::class_<StepHandle>(module, "Step")
      .def_static("resize",
                  [](int side, const std::string& filter, int longest, bool as_pillow_13) {
                    return StepHandle{
                        vision::Resize{side, interpolation_named(filter), longest, as_pillow_13}};
                  })
      .def_static("resize_to",
                  [](Sides size, const std::string& filter, bool as_pillow_13) {
                    return StepHandle{vision::ResizeTo{
                        {size[0], size[1]}, interpolation_named(filter), as_pillow_13}};
                  })
      .def_static("center_crop",
                  [](Sides size) {
                    return StepHandle{vision::CenterCrop{{size[0], size[1]}}};
                  })
      .def_static(
          "random_resized_crop",
          [](Sides size, Range scale, Range ratio, const std::string& filter, bool as_pillow_13) {
            return StepHandle{vision::RandomResizedCrop{
                {size[0], size[1]}, scale, ratio, interpolation_named(filter), as_pillow_13}};
          })
      .def_static("random_crop",
                  [](Sides size, int padding, bool if_needed) {
                    return StepHandle{vision::RandomCrop{{size[0], size[1]}, padding, if_needed}};
                  })
      .def_static("horizontal_flip",
                  [](double chance) { return StepHandle{vision::RandomHorizontalFlip{chance}}; })
      .def_static("vertical_flip",
                  [](double chance) { return StepHandle{vision::RandomVerticalFlip{chance}}; })
      .def_static("grayscale", [](int channels) { return StepHandle{vision::Grayscale{channels}}; })
      .def_static("normalize", [](std::vector<float> mean, std::vector<float> deviation) {
        return StepHandle{vision::Normalize{std::move(mean), std::move(deviation)}};
      });
}

void make_transform(vision::Transform* self, const std::vector<StepHandle>& steps,
                    const std::string& dtype, const std::string& layout, std::string field,
                    bool record_geometry) {
  vision::Transform transform{.dtype = dtype_named(dtype),
                              .layout = choose<vision::Layout>("layout", layout, {"nchw", "nhwc"}),
                              .field = std::move(field),
                              .record_geometry = record_geometry};
  for (const StepHandle& handle : steps) transform.steps.push_back(handle.step);
  new (self) vision::Transform(std::move(transform));
}

void make_pipeline(vision::ImagePipeline* self, std::vector<vision::Transform> views,
                   bool exif_orientation, std::size_t sync_points_bytes) {
  new (self) vision::ImagePipeline(std::move(views), {.exif_orientation = exif_orientation,
                                                      .sync_points_bytes = sync_points_bytes});
}

AnyDataset images_in_shards(const std::filesystem::path& pattern,
                            const vision::ImagePipeline& pipeline,
                            const std::optional<std::string>& image, const std::string& label) {
  vision::ShardMembers members{.label = label};
  if (image) members.image = *image;
  return vision::ImageShards(pattern.string(), pipeline, members);
}

}  // namespace

void bind_vision(nb::module_& module) {
  bind_steps(module);
  nb::class_<vision::Transform>(module, "Transform").def("__init__", &make_transform);
  nb::class_<vision::ImagePipeline>(module, "ImagePipeline").def("__init__", &make_pipeline);
  module.def("image_folder", [](const FileList& files, const vision::ImagePipeline& pipeline) {
    return AnyDataset(vision::ImageFolder(files, pipeline));
  });
  module.def("image_shards", &images_in_shards, "pattern"_a, "pipeline"_a, "image"_a.none(),
             "label"_a, WithoutGil());
}

}  // namespace pinfeed::python
