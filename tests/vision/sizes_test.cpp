#include "reference.hpp"

namespace pinfeed::vision::test {
namespace {

ImageFolder two_images(const TempFolder& folder, const Transform& transform) {
  write_png(folder.path() / "0.png", textured_image(5, 2));
  write_png(folder.path() / "1.png", textured_image(3, 4));
  return {FileList::scan_flat(folder.path()), transform};
}

TEST(SizesThatVary, AreWhatAnyStepMayLeave) {
  const CenterCrop crop{8};
  const Shape open{3, variable, variable};
  for (const Step& last : std::vector<Step>{RandomRotation{5, Interpolation::nearest, true},
                                            RandomApply{{CenterCrop{4}}}, RandomResize{3, 9}}) {
    const std::vector<DeviceStage> stages = ImagePipeline(Transform{{crop, last}}).device_stages();
    ASSERT_EQ(stages.size(), 1U);
    EXPECT_EQ(stages[0].outputs.at(0).shape, open);
  }
}

TEST(SizesThatVary, ComeAsAListOfTensors) {
  const TempFolder folder;
  DataLoader loader(
      two_images(folder, {.dtype = DType::uint8, .layout = Layout::nhwc, .collate = Collate::list}),
      {.batch_size = 2});
  const Batch batch = loader.epoch(0).next().value();
  const std::vector<Tensor> images = batch.list("image");
  ASSERT_EQ(images.size(), 2U);
  EXPECT_EQ(images[1].shape(), (Shape{4, 3, 3}));
  EXPECT_TRUE(std::ranges::equal(images[0].host<std::uint8_t>(), textured_image(5, 2).pixels));
  EXPECT_TRUE(std::ranges::equal(images[1].host<std::uint8_t>(), textured_image(3, 4).pixels));
  EXPECT_THAT(error_of([&] { batch.list("index"); }), says("no field", "image[1]"));
}

TEST(SizesThatVary, MayComeFromAFunction) {
  const TempFolder folder;
  const Apply grow{
      [](Image& image, Rng&) { image = textured_image(image.width + 1, image.height); }};
  DataLoader loader(two_images(folder, {.steps = {grow}, .size_divisible = 4}), {.batch_size = 2});
  const Batch batch = loader.epoch(0).next().value();
  EXPECT_EQ(batch["image"].shape(), (Shape{2, 3, 4, 8}));
  EXPECT_TRUE(std::ranges::equal(batch["image_sizes"].host<std::int64_t>(), Shape{2, 6, 4, 4}));
}

TEST(Stretches, ThatDoNotCoverTheOrderAreRefused) {
  struct Short : Sampler {
    Order order(const EpochInfo& /*epoch*/) override { return {2, std::identity(), {{1}}}; }
  };
  const TempFolder folder;
  DataLoader loader(two_images(folder, {}), {.sampler = std::make_shared<Short>()});
  EXPECT_THAT(error_of([&] { loader.epoch(0).next(); }), says("stretches", "order, 2"));
}

}  // namespace
}  // namespace pinfeed::vision::test
