#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>

#include <pinfeed/vision.hpp>

#include "bindings.hpp"
#include "steps/all.hpp"

namespace pinfeed::python {
namespace {

using vision::detail::Rules;

/// Opaque, so that nanobind needs to know none of the alternatives.
struct StepHandle {
  vision::Step step;
};

// Each reads one argument of a step, or throws nb::cast_error.

template <class T>
void read_argument(const char* /*name*/, nb::handle value, T& into) {
  into = nb::cast<T>(value);
}

void read_argument(const char* /*name*/, nb::handle value, vision::Size& into) {
  into = std::make_from_tuple<vision::Size>(nb::cast<std::array<int, 2>>(value));
}

void read_argument(const char* /*name*/, nb::handle value, vision::Colour& into) {
  into = std::make_from_tuple<vision::Colour>(nb::cast<std::array<int, 3>>(value));
}

void read_argument(const char* /*name*/, nb::handle value, vision::Padding& into) {
  into = std::make_from_tuple<vision::Padding>(nb::cast<std::array<int, 4>>(value));
}

void read_argument(const char* /*name*/, nb::handle value, vision::Spread& into) {
  double amount = 0;
  into = nb::try_cast(value, amount)
             ? vision::Spread(amount)
             : std::make_from_tuple<vision::Spread>(nb::cast<std::array<double, 2>>(value));
}

void read_argument(const char* name, nb::handle value, vision::Interpolation& into) {
  into = choose<vision::Interpolation>(
      name, nb::cast<std::string>(value),
      {"bilinear", "bicubic", "nearest", "box", "hamming", "lanczos"});
}

void read_argument(const char* name, nb::handle value, vision::PaddingMode& into) {
  into = choose<vision::PaddingMode>(name, nb::cast<std::string>(value),
                                     {"constant", "edge", "reflect", "symmetric"});
}

void read_argument(const char* name, nb::handle value, vision::AutoAugmentPolicy& into) {
  into = choose<vision::AutoAugmentPolicy>(name, nb::cast<std::string>(value),
                                           {"imagenet", "cifar10", "svhn"});
}

void read_argument(const char* name, nb::handle value, vision::ErasingMode& into) {
  into =
      choose<vision::ErasingMode>(name, nb::cast<std::string>(value), {"const", "rand", "pixel"});
}

void read_argument(const char* /*name*/, nb::handle value, std::vector<vision::Step>& into) {
  for (const StepHandle& handle : nb::cast<std::vector<StepHandle>>(value))
    into.push_back(handle.step);
}

template <class T>
void read_argument(const char* name, nb::handle value, std::optional<T>& into) {
  if (!value.is_none()) read_argument(name, value, into.emplace());
}

template <class Kind>
Kind read_step(const nb::kwargs& given) {
  Kind step;
  const auto read = [&](const auto& argument) {
    if (!given.contains(argument.name)) return;
    try {
      read_argument(argument.name, given[argument.name], step.*argument.member);
    } catch (const nb::cast_error&) {
      throw nb::type_error(fmt::format("{} cannot take {} for its {}.", Rules<Kind>::kName,
                                       nb::repr(given[argument.name]).c_str(), argument.name)
                               .c_str());
    }
  };
  std::apply([&](const auto&... arguments) { (read(arguments), ...); }, Rules<Kind>::kArguments);
  return step;
}

/// Makes the step with this name in C++, from its arguments by their names there.
template <class... Kinds>
StepHandle make_step(const std::string& name, const nb::kwargs& given,
                     std::type_identity<std::variant<Kinds...>> /*all*/) {
  StepHandle handle;
  const auto read_as = [&]<class Kind>(std::type_identity<Kind> /*kind*/) {
    if (name != Rules<Kind>::kName) return false;
    handle.step = read_step<Kind>(given);
    return true;
  };
  if ((read_as(std::type_identity<Kinds>()) || ...)) return handle;
  throw nb::value_error(("there is no step " + name).c_str());
}

template <class... Kinds>
std::vector<std::string> step_names(std::type_identity<std::variant<Kinds...>> /*all*/) {
  return {std::string(Rules<Kinds>::kName)...};
}

void make_transform(vision::Transform* self, const std::vector<StepHandle>& steps,
                    const std::string& dtype, const std::string& layout, std::string field,
                    bool record_geometry, bool as_torchvision_v2) {
  vision::Transform transform{.dtype = dtype_named(dtype),
                              .layout = choose<vision::Layout>("layout", layout, {"nchw", "nhwc"}),
                              .field = std::move(field),
                              .record_geometry = record_geometry,
                              .as_torchvision_v2 = as_torchvision_v2};
  for (const StepHandle& handle : steps) transform.steps.push_back(handle.step);
  new (self) vision::Transform(std::move(transform));
}

void make_pipeline(vision::ImagePipeline* self, std::vector<vision::Transform> views,
                   bool exif_orientation, std::size_t sync_points_bytes) {
  new (self) vision::ImagePipeline(std::move(views), {.exif_orientation = exif_orientation,
                                                      .sync_points_bytes = sync_points_bytes});
}

AnyDataset images_in_shards(const std::vector<std::filesystem::path>& patterns,
                            const vision::ImagePipeline& pipeline,
                            const std::optional<std::string>& image, const std::string& label) {
  vision::ShardMembers members{.label = label};
  if (image) members.image = *image;
  return vision::ImageShards(open_shards(patterns, {}), pipeline, members);
}

}  // namespace

void bind_vision(nb::module_& module) {
  nb::class_<StepHandle>(module, "Step")
      .def("__init__", [](StepHandle* self, const std::string& name, const nb::kwargs& given) {
        new (self) StepHandle(make_step(name, given, std::type_identity<vision::Step>()));
      });
  module.def("step_names", [] { return step_names(std::type_identity<vision::Step>()); });
  nb::class_<vision::Transform>(module, "Transform").def("__init__", &make_transform);
  nb::class_<vision::ImagePipeline>(module, "ImagePipeline").def("__init__", &make_pipeline);
  module.def("image_folder", [](const FileList& files, const vision::ImagePipeline& pipeline) {
    return AnyDataset(vision::ImageFolder(files, pipeline));
  });
  module.def("image_shards", &images_in_shards, "patterns"_a, "pipeline"_a, "image"_a.none(),
             "label"_a, WithoutGil());
}

}  // namespace pinfeed::python
