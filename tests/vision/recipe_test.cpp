// tests/python/vision/test_steps.py holds each step to torchvision and timm. These tests hold the
// kernels to the CPU for steps in any order, and check what is refused.

#include <cmath>
#include <cstring>

#include <pinfeed/detail/named_recipes.hpp>

#include "on_a_device.hpp"
#include "program/erasure.hpp"

namespace pinfeed::vision::test {
namespace {

using detail::NamedRecipe;

Step any_pixel_step(Rng& rng) {
  const auto below = [&](int count) { return static_cast<int>(rng.below(count)); };
  const auto filter = static_cast<Interpolation>(below(6));
  const auto warp = static_cast<Interpolation>(below(3));
  const auto mode = static_cast<PaddingMode>(below(4));
  const Colour fill = below(2) == 0 ? Colour() : Colour(200, 10, 90);
  const Size size{1 + below(60), 1 + below(60)};
  const std::vector<Step> steps{
      ResizeTo{size, filter, below(2) == 0}, RandomResize{size.width, 70, filter},
      RandomResizedCrop{.size = size, .interpolation = filter},
      RandomCrop{size, below(9), true, fill, mode}, CenterCrop{size},
      Pad{{below(9), below(9), below(70), 0}, fill, mode}, RandomHorizontalFlip{},
      RandomVerticalFlip{}, Grayscale{3}, RandomRotation{180, warp, below(2) == 0, {}, fill},
      RandomAffine{below(2) * 30.0, {{0.2, 0.3}}, {{0.5, 2}}, {}, warp, fill},
      ColorJitter{0.9, 0.9, 0.9, 0.5}, RandomGrayscale{0.5}, RandomSolarize{100.5},
      RandomPosterize{3}, RandomInvert{}, RandomAutocontrast{}, RandomEqualize{},
      RandomAdjustSharpness{2.5}, GaussianBlur{{3, 9}}, PillowGaussianBlur{{0.1, 5}},
      RandAugment{9, 20, 31, warp, fill}, TrivialAugmentWide{31, warp, fill},
      AutoAugment{AutoAugmentPolicy::svhn, warp, fill}, TimmRandAugment{"rand-m7-mstd2-n4"},
      RandomErasing{.probability = 1, .value = {0, 1, 0.5F}},
      // More than one job can hold.
      RandomApply{std::vector<Step>(8, ColorJitter{.brightness = 0.1, .hue = 0.1}), 1}};
  if (below(10) > 0) return steps[rng.below(steps.size())];
  return RandomChoice{{steps[rng.below(steps.size())], steps[rng.below(steps.size())]}};
}

std::vector<Transform> chains_of_any_steps(int count, std::uint64_t seed) {
  Rng rng(seed);
  std::vector<Transform> chains(count);
  for (Transform& chain : chains) {
    for (auto left = 1 + rng.below(4); left > 0; --left) chain.steps.push_back(any_pixel_step(rng));
    chain.steps.emplace_back(CenterCrop{{33, 41}});
    if (rng.below(2) == 0) chain.steps.emplace_back(RandAugment{});
    chain.dtype =
        std::array{DType::uint8, DType::float32, DType::float16, DType::bfloat16}[rng.below(4)];
    chain.layout = static_cast<Layout>(rng.below(2));
    chain.as_torchvision_v2 = rng.below(2) == 0;
    chain.field = "view" + std::to_string(&chain - chains.data());
    if (chain.dtype == DType::uint8) continue;
    chain.steps.emplace_back(RandomErasing{.noise = true});
    chain.steps.emplace_back(Normalize{});
    chain.steps.emplace_back(
        TimmRandomErasing{.mode = static_cast<ErasingMode>(rng.below(3)), .max_count = 3});
  }
  return chains;
}

class Recipes : public OnADevice {
 protected:
  /// Returns where the images were decoded.
  static DecodeCounts expect_as_on_cpu(const Paths& files, const std::vector<Transform>& views) {
    const ImageFolder images{FileList::from_paths(files), {views, {.exif_orientation = true}}};
    LoaderOptions options = on_gpu();
    options.batch_size = 64;
    DataLoader loader(images, options);
    DataLoader on_cpu(images, {.batch_size = 64});
    auto expected = on_cpu.epoch(0);
    for (const Batch& batch : loader.epoch(0)) {
      const Batch wanted = expected.next().value();
      for (const Transform& view : views) {
        EXPECT_TRUE(bytes_of(batch[view.field]) == bytes_of(wanted[view.field])) << view.field;
      }
    }
    return loader.stats().decoded;
  }

  Paths write_jpegs(const std::vector<Size>& sizes) const {
    Paths files;
    for (const Size size : sizes) {
      files.push_back(folder_.path() / (std::to_string(files.size()) + ".jpg"));
      write_jpeg(files.back(), textured_image(size.width, size.height, files.size()));
    }
    return files;
  }
};

TEST_P(Recipes, AreAsOnTheCpuForAnyStepsInAnyOrder) {
  Paths files = write_jpegs({{1, 1}, {2, 3}, {3, 50}, {64, 64}, {97, 31}, {75, 130}});
  files.push_back(folder_.path() / "other.png");
  write_png(files.back(), textured_image(40, 50));
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    const DecodeCounts decoded = expect_as_on_cpu(files, chains_of_any_steps(80, seed));
    EXPECT_EQ(decoded.gpu, GetParam().decode == Decode::gpu ? 7U : 0U);
  }
}

TEST_P(Recipes, AreAsOnTheCpuForEachNamedOne) {
  const auto photos = real_data("imagenet-sample");
  Paths files = photos ? files_below(*photos) : write_jpegs({{375, 500}, {500, 333}, {300, 300}});
  if (GetParam().simulated) files.resize(3);
  for (const NamedRecipe recipe :
       {NamedRecipe::randaugment, NamedRecipe::timm, NamedRecipe::dino}) {
    const DecodeCounts decoded = expect_as_on_cpu(
        files, views_of(recipe, 224, DType::bfloat16, Layout::nchw, Arithmetic::pillow_13));
    EXPECT_EQ(decoded.gpu, GetParam().decode == Decode::gpu ? files.size() : 0U);
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, Recipes,
                         testing::Values(DeviceRoute{false, Decode::cpu},
                                         DeviceRoute{false, Decode::gpu}),
                         name_of_route);
INSTANTIATE_TEST_SUITE_P(Simulated, Recipes, testing::Values(DeviceRoute{true}), name_of_route);

TEST(NewSteps, LeaveTheDrawsOfCropsAndFlipsAsTheyWere) {
  const TempFolder folder;
  write_png(folder.path() / "a.png", textured_image(90, 70));
  const Paths files(20, folder.path() / "a.png");
  const auto plain = load_views(files, {train_transform(16)});
  const auto jittered = load_views(
      files,
      {{{RandomGrayscale{}, RandomResizedCrop{16}, ColorJitter{0.4}, RandomHorizontalFlip{}}}});
  for (std::size_t i = 0; i < files.size(); ++i) EXPECT_EQ(jittered[i].geometry, plain[i].geometry);
}

TEST(NewSteps, EraseInTheSameUnitsInsideRandomApplyAndRandomChoice) {
  const TempFolder folder;
  const Paths files{folder.path() / "a.png"};
  write_png(files[0], {16, 16, 3, std::vector<std::uint8_t>(std::size_t{16} * 16 * 3)});
  const RandomErasing erase{.probability = 1, .value = {0.5F}};
  for (const Step& step : std::vector<Step>{erase, RandomApply{{erase}, 1},
                                            RandomChoice{{erase, RandomApply{{erase}, 1}}}}) {
    const Outcome erased = load_views(files, {{{CenterCrop{16}, step, Normalize{{0}, {2}}}}})[0];
    std::vector<float> values(erased.bytes.size() / sizeof(float));
    std::memcpy(values.data(), erased.bytes.data(), erased.bytes.size());
    EXPECT_EQ(std::ranges::max(values), 0.25F);
  }
}

TEST(NoiseTable, HasTheQuantilesOfAStandardNormal) {
  constexpr std::uint32_t kCount = 1 << 21;
  for (std::uint32_t bits = 0; bits < kCount; bits += bits < 1000 ? 2 : 998) {
    const double value = detail::NoiseTable::get().value(bits);
    EXPECT_EQ(detail::NoiseTable::get().value(bits + 1), -value);
    ASSERT_NEAR(std::erfc(value / std::sqrt(2)) * kCount / (bits + 1), 1, 1e-3) << bits;
  }
}

TEST(NewSteps, AreRefusedAtOnceByStepAndArgument) {
  const CenterCrop crop{8};
  const std::vector<std::pair<std::vector<Step>, std::string>> cases{
      {{RandomResize{9, 9}, crop}, "step 1, RandomResize: max_size is 9"},
      {{crop, Pad{{1, -2}}}, "step 2, Pad: padding is -2"},
      {{crop, Pad{1, 256}}, "fill is 256"},
      {{crop, Grayscale{}, Pad{1, {1, 2, 3}}}, "the image is grey"},
      {{crop, RandomRotation{-5}}, "degrees is 5 to -5"},
      {{crop, RandomRotation{5, Interpolation::lanczos}}, "nearest, bilinear or bicubic"},
      {{RandomShortestSize{}}, "min_size has no size"},
      {{ScaleJitter{8, {2, 1}}}, "scale_range is 2 to 1"},
      {{crop, RandomAffine{5, {{0, 2}}}}, "translate is 2"},
      {{crop, RandomAffine{.scale = {{0, 1}}}}, "scale is 0 to 1"},
      {{crop, ColorJitter{-0.1}}, "brightness is"},
      {{crop, ColorJitter{.hue = 0.6}}, "hue is -0.6 to 0.6"},
      {{crop, ColorJitter{.contrast = NAN}}, "contrast is"},
      {{crop, RandomSolarize{300}}, "threshold is 300"},
      {{crop, RandomPosterize{9}}, "bits is 9"},
      {{crop, RandomAdjustSharpness{-1}}, "sharpness_factor is -1"},
      {{crop, RandomEqualize{2}}, "RandomEqualize: probability is 2"},
      {{crop, GaussianBlur{4}}, "kernel_size is 4, and must be odd"},
      {{crop, PillowGaussianBlur{{1, 500}}}, "radius is 1 to 500"},
      {{crop, RandAugment{2, 31}}, "magnitude is 31, and must be 0 to 30"},
      {{crop, TrivialAugmentWide{1}}, "num_magnitude_bins is 1"},
      {{crop, TimmRandAugment{"rand-m9-q3"}}, "the section \"q3\""},
      {{crop, TimmRandAugment{"original"}}, "the section \"original\""},
      {{crop, TimmRandAugment{"rand-t3aw-n15"}}, "n of config is 15"},
      {{crop, RandomErasing{.scale = {0.5, 2}}}, "scale is 0.5 to 2"},
      {{crop, RandomErasing{.value = {1, 2}}}, "value has 2 values"},
      {{RandomErasing{.noise = true}, crop}, "noise needs floats"},
      {{crop, TimmRandomErasing{.min_count = 3, .max_count = 2}}, "max_count is 2"},
      {{crop, Normalize{}, RandomInvert{}}, "step 3, RandomInvert: it comes after Normalize"},
      {{crop, RandomApply{{Normalize{}}}}, "left to chance"},
      {{crop, RandomApply{{Grayscale{}}}}, "RandomApply: it would leave some images with one"},
      {{crop, RandomApply{{RandomInvert{-1}}}}, "step 2, RandomInvert: probability is -1"},
      {{crop, RandomChoice{{}}}, "no transforms"},
      {{RandomChoice{{crop, crop}, {1}}}, "1 weights for 2 transforms"}};
  for (const auto& refused : cases) {
    EXPECT_THAT(error_of([&] { const ImagePipeline pipeline(Transform{refused.first}); }),
                says(refused.second));
  }
  EXPECT_THAT(error_of([&] {
                const ImagePipeline pipeline(
                    Transform{.steps = {crop, RandAugment{}}, .record_geometry = true});
              }),
              says("record_geometry"));
}

}  // namespace
}  // namespace pinfeed::vision::test
