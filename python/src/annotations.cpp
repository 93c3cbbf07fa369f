#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <pinfeed/vision.hpp>

#include "annotations/annotation_writer.hpp"
#include "annotations/mask_mover.hpp"
#include "annotations/object_moves.hpp"
#include "bindings.hpp"
#include "datasets/named_errors.hpp"
#include "planned_image.hpp"

namespace pinfeed::python {
namespace {

nb::tuple annotated_images(const std::optional<FileList>& files, const std::filesystem::path& root,
                           const vision::ImagePipeline& pipeline,
                           const std::filesystem::path& masks, const std::filesystem::path& coco,
                           int mask_fill, bool crowd, const std::string& collate) {
  const vision::AnnotationFiles annotations{masks, coco, mask_fill, crowd,
                                            choose<Collate>("collate", collate, {"pad", "pack"})};
  const vision::AnnotatedImages images = [&] {
    const ReleasedGil released;
    return files ? vision::AnnotatedImages(*files, annotations, pipeline)
                 : vision::AnnotatedImages(root, annotations, pipeline);
  }();
  return nb::make_tuple(AnyDataset(images), images.files(), images.categories());
}

/// Makes a deferred image's draws once more, for its annotations. That reads only the header.
class AnnotationFollower {
 public:
  using Box = std::array<float, 4>;
  using Point = std::array<float, 3>;

  AnnotationFollower(std::vector<vision::Transform> views, bool exif_orientation)
      : recipe_(std::move(views), {.exif_orientation = exif_orientation}) {
    for (auto& view : recipe_.views) view.options.records_moves = true;
  }

  /// Writes each view's mask to its address, and returns each view's boxes and points.
  nb::list follow(const nb::bytes& file, const nb::bytes& name, std::uint64_t seed,
                  const vision::Image* mask, const nb::bytes& mask_name, std::uint8_t mask_fill,
                  const std::vector<std::uintptr_t>& addresses, const std::vector<Box>& boxes,
                  const std::vector<Point>& points) const {
    namespace detail = vision::detail;
    thread_local detail::RecipeRun run;
    thread_local detail::MaskMover mover;
    std::vector<vision::Object> objects;
    objects.reserve(boxes.size());
    for (const Box& box : boxes) objects.push_back({box});
    try {
      run.plan(recipe_, detail::FileBytes(span_of(file)), Rng(seed));
      detail::check_annotations_fit({mask, {mask_name.c_str(), mask_name.size()}, objects},
                                    run.upright_size());
    } catch (const SampleError& error) {
      if (name.size() == 0) throw;
      detail::throw_with_name(error, {name.c_str(), name.size()});
    }
    nb::list views;
    for (std::size_t view = 0; view < recipe_.views.size(); ++view) {
      const detail::ViewFormat& format = recipe_.formats[view];
      const vision::Size size(format.height, format.width);
      if (mask != nullptr) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        auto* out = reinterpret_cast<std::uint8_t*>(addresses.at(view));
        mover.move(*mask, run.moves(view), {mask_fill, format.by_reciprocal}, out);
      }
      nb::list moved_boxes;
      nb::list moved_points;
      for (const Box& box : boxes) moved_boxes.append(detail::move_box(box, run.moves(view), size));
      for (const auto& [x, y, visibility] : points) {
        const vision::Keypoint moved =
            detail::move_keypoint({x, y, visibility}, run.moves(view), size);
        moved_points.append(Point{moved.x, moved.y, moved.visibility});
      }
      views.append(nb::make_tuple(moved_boxes, moved_points));
    }
    return views;
  }

 private:
  vision::detail::Recipe recipe_;
};

}  // namespace

void bind_annotations(nb::module_& module) {
  module.def("annotated_images", &annotated_images, "files"_a.none(), "root"_a, "pipeline"_a,
             "masks"_a, "coco"_a, "mask_fill"_a, "crowd"_a, "collate"_a);
  nb::class_<vision::Image>(module, "Mask")
      .def("__init__", [](vision::Image* self, const nb::bytes& levels, int height, int width) {
        const auto* first = static_cast<const std::uint8_t*>(levels.data());
        vision::Image mask{width, height, 1, {first, first + levels.size()}};
        vision::detail::check_consistent(mask, "the mask");
        new (self) vision::Image(std::move(mask));
      });
  module.def(
      "read_mask", [](const std::filesystem::path& file) { return vision::read_mask(file); },
      WithoutGil());
  module.def("decode_mask",
             [](const nb::bytes& file) { return vision::decode_mask(span_of(file)); });
  nb::class_<AnnotationFollower>(module, "AnnotationFollower")
      .def(nb::init<std::vector<vision::Transform>, bool>())
      .def("follow", &AnnotationFollower::follow, "file"_a, "name"_a, "seed"_a, "mask"_a.none(),
           "mask_name"_a, "mask_fill"_a, "addresses"_a, "boxes"_a, "points"_a);
}

}  // namespace pinfeed::python
