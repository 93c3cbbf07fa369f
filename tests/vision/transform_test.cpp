#include <hwy/targets.h>

#include <cmath>

#include "datasets/recipe.hpp"
#include "reference.hpp"

namespace pinfeed::vision::test {
namespace {

Paths write_textured_pngs(const TempFolder& folder, const std::vector<Size>& sizes) {
  Paths files;
  for (const Size size : sizes) {
    files.push_back(folder.path() / (std::to_string(files.size()) + ".png"));
    write_png(files.back(), textured_image(size.width, size.height, files.size()));
  }
  return files;
}

std::string refusal_of_steps(const std::vector<Step>& steps) {
  return error_of([&] { const ImagePipeline pipeline(Transform{steps}); });
}

/// What the loader says when it runs `steps` on one image.
std::string failure_of_steps(const std::vector<Step>& steps, Size size) {
  const TempFolder folder;
  const FileList files = FileList::from_paths(write_textured_pngs(folder, {size}));
  DataLoader loader(ImageFolder(files, Transform{steps}), {.num_workers = 0});
  return error_of([&] { loader.epoch(0).next(); });
}

TEST(Transform, TrainAndEvalEqualPillowOnRealPhotos) {
  const auto photos = real_data("imagenet-sample");
  if (!photos) GTEST_SKIP() << "no real photos";
  // One at a time, so that each decodes only its own part.
  for (const auto make : {train_transform, eval_transform}) {
    const Transform transform = make(224, DType::uint8, Layout::nchw);
    EXPECT_EQ(expect_views_equal_pillow(files_below(*photos), {transform}), 0U);
  }
}

TEST(Transform, EveryOrderOfStepsEqualsPillow) {
  const TempFolder folder;
  Paths files = write_textured_pngs(folder, {{1, 1}, {3, 90}, {64, 64}, {97, 31}});
  files.push_back(folder.path() / "photo.jpg");
  write_jpeg(files.back(), textured_image(203, 150));
  EXPECT_EQ(expect_views_equal_pillow(files, random_chains(600, 1)), 0U);
}

TEST(Transform, EqualsPillowWithoutVectorInstructions) {
  const TempFolder folder;
  const Paths files = write_textured_pngs(folder, {{50, 77}, {130, 9}});
  std::vector<Transform> chains = random_chains(100, 2);
  chains.push_back(train_transform(37));
  hwy::SetSupportedTargetsForTest(HWY_STATIC_TARGET);
  EXPECT_EQ(expect_views_equal_pillow(files, chains), 0U);
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Transform, AppliesTheOrientationBeforeTheCrop) {
  const TempFolder folder;
  const Paths files = make_images("orientations", folder);
  EXPECT_EQ(expect_views_equal_pillow(files, random_chains(30, 3), {.exif_orientation = true}), 0U);
  EXPECT_EQ(expect_views_equal_pillow(files, {train_transform(16)}, {.exif_orientation = true}),
            0U);
  EXPECT_EQ(expect_views_equal_pillow(files, {train_transform(16)}), 0U);
}

TEST(Transform, WritesEveryLevelAsNumpyDoesInEveryDtypeAndLayout) {
  const TempFolder folder;
  Image levels{19, 17, 3, {}};
  for (int i = 0; i < 19 * 17 * 3; ++i) levels.pixels.push_back(static_cast<std::uint8_t>(i));
  write_png(folder.path() / "levels.png", levels);
  std::vector<Transform> views;
  for (const DType dtype : {DType::uint8, DType::float32, DType::float16, DType::bfloat16}) {
    for (const Layout layout : {Layout::nchw, Layout::nhwc}) {
      const CenterCrop whole{{17, 19}};
      views.push_back({{whole}, dtype, layout});
      views.push_back({{whole, Normalize{}}, dtype, layout});
      views.push_back({{whole, Normalize{{0.5F}, {0.25F}}}, dtype, layout});
      views.push_back({{whole, Grayscale{}, Normalize{{0.1307F}, {0.3081F}}}, dtype, layout});
    }
  }
  EXPECT_EQ(expect_views_equal_pillow({folder.path() / "levels.png"}, views), 0U);
}

TEST(Transform, EqualsPillowOnSlivers) {
  const TempFolder folder;
  const Paths files = write_textured_pngs(folder, {{2000, 1}, {1, 1024}, {1, 1}, {900, 5}});
  const std::vector<Transform> views{train_transform(8), eval_transform(8), {{ResizeTo{{40, 9}}}}};
  EXPECT_EQ(expect_views_equal_pillow(files, views), 0U);
}

TEST(Transform, BuildsNoGiantIntermediateForASliver) {
  const TempFolder folder;
  const Paths files = write_textured_pngs(folder, {{2000, 1}, {1, 1024}, {1, 1}});
  // The limit holds for intermediates too.
  for (const Outcome& outcome :
       load_views(files, {eval_transform(224), train_transform(224)}, {.max_pixels = 2000})) {
    EXPECT_EQ(outcome.bytes.size(), sizeof(float) * 3 * 224 * 224);
  }
  EXPECT_THAT(failure_of_steps({Resize{512}, invert_step(), CenterCrop{8}}, {2000, 1}),
              says("512 x 1024000", "max_pixels"));
}

TEST(Transform, RefusesABorderPastTheLimitThatAResizeWouldRead) {
  EXPECT_THAT(failure_of_steps({Pad{1'000'000}, ResizeTo{8}}, {4, 4}),
              says("2000004 x 2000004", "max_pixels"));
}

TEST(Transform, RefusesToShiftAGiantIntermediateBeforeItListsItsRows) {
  const std::vector<Step> steps{Resize{256}, RandomAffine{.translate = {{0.1, 0.1}}}};
  detail::ViewDrawer drawer;
  EXPECT_THAT(error_of([&] { drawer.draw(steps, {10'000, 1}, 1, Rng()); }), says("256 x 2560000"));
  EXPECT_EQ(drawer.program().tables.size(), 0U);
}

TEST(Transform, ShrinksASliverBeforeItWidensItWithTheNearestFilter) {
  const std::vector<Step> steps{ResizeTo{{9, 40}, Interpolation::nearest}};
  detail::ViewDrawer drawer;
  drawer.draw(steps, {700, 3}, 1, Rng());
  EXPECT_EQ(drawer.program().first_resample()->resized_width, 3);

  // Widened first, it is no sliver.
  const TempFolder folder;
  const Paths files = write_textured_pngs(folder, {{700, 3}});
  const Transform widened{{ResizeTo{{700, 40}, Interpolation::nearest}, steps[0]}};
  EXPECT_EQ(load_views(files, {{steps}})[0].bytes, load_views(files, {widened})[0].bytes);
}

TEST(Transform, EvalResizesAsTorchvisionDoes) {
  const Transform eval = eval_transform(224);
  detail::ViewDrawer drawer;
  drawer.draw(eval.steps, {375, 500}, 1, Rng());
  const detail::ResampleOp plan = *drawer.program().first_resample();
  EXPECT_EQ(plan.resized_width, 341);
  EXPECT_EQ(plan.resized_height, 256);
  EXPECT_EQ(plan.window.x, 58);  // 58.5 goes to the even side
  EXPECT_EQ(plan.window.y, 16);
}

TEST(Transform, UsualChainsFoldIntoOnePlanForTheGpu) {
  const auto folds = [](const std::vector<Step>& steps) {
    detail::ViewDrawer drawer;
    drawer.draw(steps, {375, 500}, 6, Rng());
    return drawer.program().operations.size() == 1 && drawer.function() == nullptr;
  };
  EXPECT_TRUE(folds(train_transform().steps));
  EXPECT_TRUE(folds(eval_transform().steps));
  EXPECT_TRUE(folds({RandomCrop{32, 4}, RandomHorizontalFlip{1}, Grayscale{}}));
  EXPECT_TRUE(folds({RandomHorizontalFlip{1}, Grayscale{}, Resize{256}, RandomCrop{224, 40}}));
  EXPECT_FALSE(folds({Resize{256}, RandomResizedCrop{224}}));
  EXPECT_FALSE(folds({CenterCrop{8}, invert_step()}));
}

TEST(Transform, LetsAFunctionChangeTheSizeBeforeAStepThatFixesIt) {
  const Apply dot{[](Image& image, Rng&) { image = {1, 1, 3, {10, 20, 30}}; }};
  const TempFolder folder;
  const Transform transform{{dot, ResizeTo{{1, 2}}}, DType::uint8, Layout::nhwc};
  EXPECT_EQ(load_views(write_textured_pngs(folder, {{5, 5}}), {transform})[0].bytes,
            "\x0a\x14\x1e\x0a\x14\x1e");
  EXPECT_THAT(failure_of_steps({CenterCrop{4}, dot}, {5, 5}), says("1 x 1", "not 4 x 4"));
}

TEST(Transform, RefusesWhatAFunctionLeavesInconsistent) {
  const Apply shorten{[](Image& image, Rng&) { image.pixels.pop_back(); }};
  const Apply grey{[](Image& image, Rng&) { image = {1, 1, 1, {0}}; }};
  EXPECT_THAT(failure_of_steps({shorten, CenterCrop{4}}, {5, 5}), says("5 x 5", "74 bytes"));
  EXPECT_THAT(failure_of_steps({grey, CenterCrop{4}}, {5, 5}), says("Grayscale"));
}

TEST(Transform, SaysWhenAnImageIsTooSmallForARandomCrop) {
  EXPECT_THAT(failure_of_steps({RandomCrop{32, 2}}, {40, 20}),
              says("0.png", "20 x 40", "pad_if_needed"));
}

TEST(Transform, IsRefusedAtOnceWithTheStepThatIsWrong) {
  const CenterCrop crop{8};
  EXPECT_THAT(refusal_of_steps({crop, ResizeTo{{4, 0}}}), says("step 2, ResizeTo", "width is 0"));
  EXPECT_THAT(refusal_of_steps({RandomResizedCrop{8, {1, 0.5}}}), says("scale is 1 to 0.5"));
  EXPECT_THAT(refusal_of_steps({RandomCrop{8, -1}}), says("padding is -1"));
  EXPECT_THAT(refusal_of_steps({crop, RandomVerticalFlip{NAN}}), says("probability"));
  EXPECT_THAT(refusal_of_steps({crop, Grayscale{2}}), says("1 or 3"));
  EXPECT_THAT(refusal_of_steps({crop, Apply{}}), says("no function"));
  EXPECT_THAT(refusal_of_steps({Normalize{}, crop}), says("last step"));
  EXPECT_THAT(refusal_of_steps({crop, Grayscale{}, Normalize{}}), says("3 values", "grey"));
  EXPECT_THAT(refusal_of_steps({crop, Normalize{{0}, {0}}}), says("zero"));
  EXPECT_THAT(error_of([] { const ImagePipeline pipeline(train_transform(8, DType::int32)); }),
              says("int32", "bfloat16"));
  EXPECT_THAT(error_of([] {
                const ImagePipeline pipeline({train_transform(), eval_transform()});
              }),
              says("two views", "image"));
}

TEST(Scratch, GivesBackTheMemoryOfOneHugeImage) {
  detail::Scratch<detail::Pixel> memory;
  memory.take(std::size_t{7680} * 4320);
  const detail::Pixel* kept = memory.take(1000);
  EXPECT_EQ(memory.take(2000), kept);
  for (int i = 0; i < 20; ++i) memory.take(1000);
  EXPECT_LT(memory.capacity(), 2000U);
}

}  // namespace
}  // namespace pinfeed::vision::test
