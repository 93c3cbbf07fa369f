#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <pinfeed/vision.hpp>

#include "bindings.hpp"
#include "images.hpp"

namespace pinfeed::python {
namespace {

nb::tuple annotated_images(const std::optional<FileList>& files, const std::filesystem::path& root,
                           const vision::ImagePipeline& pipeline,
                           const std::filesystem::path& masks, const std::filesystem::path& coco,
                           int mask_fill, bool crowd, const std::string& collate,
                           const std::vector<int>& flip_indices, bool ignore_exif) {
  const vision::AnnotationFiles annotations{
      masks,
      coco,
      mask_fill,
      crowd,
      choose<Collate>("collate", collate, {"pad", "pack", "list"}),
      flip_indices,
      ignore_exif};
  const vision::AnnotatedImages images = [&] {
    const ReleasedGil released;
    return files ? vision::AnnotatedImages(*files, annotations, pipeline)
                 : vision::AnnotatedImages(root, annotations, pipeline);
  }();
  return nb::make_tuple(Images::of(images), images.files(), images.categories(), images.text_ids(),
                        images.dropped_objects());
}

}  // namespace

void bind_annotations(nb::module_& module) {
  module.def("annotated_images", &annotated_images, "files"_a.none(), "root"_a, "pipeline"_a,
             "masks"_a, "coco"_a, "mask_fill"_a, "crowd"_a, "collate"_a, "flip_indices"_a,
             "ignore_exif"_a);
}

}  // namespace pinfeed::python
