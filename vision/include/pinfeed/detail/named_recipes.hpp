#pragma once

#include <vector>

#include <pinfeed/vision/transform.hpp>

namespace pinfeed::vision::detail {

/// The recipes that the command and the benchmarks know by name.
enum class NamedRecipe { train, eval, randaugment, timm, dino, segmentation, detection, buckets };

constexpr int usual_size(NamedRecipe recipe) {
  if (recipe == NamedRecipe::detection) return 800;
  if (recipe == NamedRecipe::buckets) return 1024;
  return recipe == NamedRecipe::segmentation ? 480 : 224;
}

/// Its views. The first is "image", and those of `dino` go on with "image_1" to "image_9".
std::vector<Transform> views_of(NamedRecipe recipe, int size, DType dtype,
                                Layout layout = Layout::nchw,
                                Arithmetic arithmetic = Arithmetic::pillow_12);

}  // namespace pinfeed::vision::detail
