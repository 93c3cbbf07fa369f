#include <algorithm>

#include <pinfeed/detail/named_recipes.hpp>
#include <pinfeed/vision/aspect_buckets.hpp>

#include "program/picture.hpp"

namespace pinfeed::vision::detail {
namespace {

/// timm's create_transform with auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel".
std::vector<Step> timm_steps(int size) {
  return {RandomResizedCrop{.size = size, .interpolation = Interpolation::bicubic},
          RandomHorizontalFlip{},
          TimmRandAugment{"rand-m9-mstd0.5-inc1", Interpolation::bicubic, {124, 116, 104}},
          Normalize{}, TimmRandomErasing{.probability = 0.25, .mode = ErasingMode::pixel}};
}

/// Two large views and eight small ones.
std::vector<Step> dino_steps(int view, int size) {
  const bool is_large = view < 2;
  std::vector<Step> steps{
      RandomResizedCrop{.size = is_large ? size : std::max(static_cast<int>(size * 3.0 / 7), 1),
                        .scale = is_large ? std::array{0.4, 1.0} : std::array{0.05, 0.4},
                        .interpolation = Interpolation::bicubic},
      RandomHorizontalFlip{}, RandomApply{{ColorJitter{0.4, 0.4, 0.2, 0.1}}, 0.8},
      RandomGrayscale{0.2},
      RandomApply{{PillowGaussianBlur{}},
                  view == 0   ? 1
                  : view == 1 ? 0.1
                              : 0.5}};
  if (view == 1) steps.emplace_back(RandomSolarize{128, 0.2});
  steps.emplace_back(Normalize{});
  return steps;
}

/// torchvision's reference, whose short side is drawn from 260 to 1,040 for a crop of 480.
std::vector<Step> segmentation_steps(int size) {
  const int least = std::max(static_cast<int>(size * 13.0 / 24), 1);
  return {RandomResize{least, 4 * std::min(least, kMaxSide)}, RandomHorizontalFlip{},
          RandomCrop{.size = size, .pad_if_needed = true}, Normalize{}};
}

std::vector<Step> steps_of(NamedRecipe recipe, int view, int size) {
  if (recipe == NamedRecipe::train) return train_transform(size).steps;
  if (recipe == NamedRecipe::eval) return eval_transform(size).steps;
  if (recipe == NamedRecipe::timm) return timm_steps(size);
  if (recipe == NamedRecipe::segmentation) return segmentation_steps(size);
  if (recipe == NamedRecipe::detection) {
    const auto longest =
        static_cast<int>(std::min<std::int64_t>(std::int64_t{size} * 1333 / 800, kMaxSide));
    return {RandomHorizontalFlip{}, Resize{.short_side = size, .max_long_side = longest},
            Normalize{}};
  }
  if (recipe == NamedRecipe::buckets)
    return {ResizeToBucket{aspect_buckets(size, std::max(size / 16, 1))}, RandomHorizontalFlip{},
            Normalize{}};
  if (recipe == NamedRecipe::dino) return dino_steps(view, size);
  return {RandomResizedCrop{size}, RandomHorizontalFlip{}, RandAugment{}, Normalize{},
          RandomErasing{0.25}};
}

}  // namespace

std::vector<Transform> views_of(NamedRecipe recipe, int size, DType dtype, Layout layout,
                                Arithmetic arithmetic) {
  const auto adapt = [&](auto& step) {
    if constexpr (requires { step.arithmetic; }) step.arithmetic = arithmetic;
    // Bytes cannot hold noise.
    if constexpr (requires { step.mode; })
      step.mode = dtype == DType::uint8 ? ErasingMode::constant : step.mode;
  };
  std::vector<Transform> views;
  for (int view = 0; view < (recipe == NamedRecipe::dino ? 10 : 1); ++view) {
    views.push_back({steps_of(recipe, view, size), dtype, layout,
                     view == 0 ? "image" : "image_" + std::to_string(view)});
    if (recipe == NamedRecipe::detection) views.back().size_divisible = 32;
    for (Step& step : views.back().steps) std::visit(adapt, step);
  }
  return views;
}

}  // namespace pinfeed::vision::detail
