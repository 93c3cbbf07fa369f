// COCO's JSON.
// library: vision

#include <cmath>

#include "datasets/annotations/coco.hpp"
#include "datasets/annotations/keypoint_pairs.hpp"
#include "harness.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pinfeed;
  return fuzz::accept_or_refuse(data, size, [](std::string_view bytes) {
    vision::detail::CocoIndex coco(bytes, "input");
    std::size_t objects = 0;
    for (const auto& image : coco.images) {
      objects += image.objects.size();
      for (const vision::Object& object : image.objects) {
        for (const float edge : object.box) fuzz::require(std::isfinite(edge), "boxes are finite");
        for (const vision::Keypoint& point : object.keypoints)
          fuzz::require(std::isfinite(point.x + point.y), "points are finite");
        fuzz::require(std::ssize(object.keypoints) <= coco.keypoints_per_object,
                      "points fit their field");
      }
    }
    fuzz::require(objects == coco.objects.size(), "each object has one image");
    vision::detail::pair_keypoints(coco, {});
    for (const vision::Object& object : coco.objects) {
      fuzz::require(object.label != -1, "no label is padding");
      fuzz::require(object.box[0] <= object.box[2] && object.box[1] <= object.box[3],
                    "boxes are upright");
      const std::span<const int> pairs = object.flip_indices;
      for (int i = 0; i < std::ssize(pairs); ++i)
        fuzz::require(pairs[pairs[i]] == i, "two flips undo each other");
    }
  });
}
