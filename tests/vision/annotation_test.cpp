// Masks and boxes are held to Pillow in tests/cli, and to torchvision in tests/python.

#include <pinfeed/detail/named_recipes.hpp>

#include "on_a_device.hpp"
#include "program/picture.hpp"

namespace pinfeed::vision::test {
namespace {

/// Levels from 1 to 199, so that neither black nor a fill can pass for one.
Image noisy_mask(int width, int height) {
  Image mask{width, height, 1, std::vector<std::uint8_t>(detail::pixel_count({height, width}))};
  Rng rng(width);
  for (std::uint8_t& level : mask.pixels) level = static_cast<std::uint8_t>(1 + rng.below(199));
  return mask;
}

/// A data set of one's own, whose samples are all the same before the transform.
struct OneScene {
  ImagePipeline pipeline;
  std::string file;
  std::optional<Image> mask{};
  std::vector<Object> objects{};

  static std::size_t size() { return 64; }
  void prepare(const LoaderInfo& loader) { pipeline.prepare(loader); }
  Schema schema() const { return pipeline.schema(); }
  void get(std::size_t /*index*/, Sample& out) const {
    pipeline.load(std::as_bytes(std::span(file)), out,
                  {.mask = mask ? &*mask : nullptr, .objects = objects});
  }
};

std::string png_bytes(const Image& image) {
  const TempFolder folder;
  const std::string path = folder.write("a.png", "");
  write_png(path, image);
  return read_file(path);
}

Batch whole_epoch(const OneScene& scene) {
  DataLoader loader(scene, {.batch_size = OneScene::size(), .num_workers = 0, .device = "cpu"});
  return loader.epoch(0).next().value();
}

TEST(Annotations, AMaskEndsAsItsOwnPictureDoesWithNearestSampling) {
  constexpr Interpolation kNearest = Interpolation::nearest;
  std::vector<Step> kinds{RandomResize{1, 70, kNearest},
                          RandomResizedCrop{.size = {33, 21}, .interpolation = kNearest},
                          RandomHorizontalFlip{},
                          RandomVerticalFlip{},
                          RandomRotation{.degrees = 180, .expand = true, .fill = 250},
                          RandomRotation{.degrees = {180, 180}, .fill = 250},
                          RandomAffine{.translate = {{0.3, 0.3}}, .scale = {{0.5, 2}}, .fill = 250},
                          RandomAffine{.degrees = 20, .shear = 30, .fill = 250}};
  for (const PaddingMode mode :
       {PaddingMode::constant, PaddingMode::edge, PaddingMode::reflect, PaddingMode::symmetric})
    kinds.emplace_back(RandomCrop{{30, 41}, 3, true, 250, mode});
  Transform chain{std::vector<Step>(4, RandomChoice{kinds}), DType::uint8};
  chain.steps.insert(chain.steps.end(), {RandomCrop{40, 0, true, 250}, Grayscale{}});
  std::vector<Transform> views(4, chain);
  for (std::size_t i = 1; i < views.size(); ++i) views[i].field = "view" + std::to_string(i);

  const ImagePipeline pipeline =
      ImagePipeline(views).with_annotations({.mask = true, .mask_fill = 250});
  for (const Image& mask : {noisy_mask(57, 38), noisy_mask(1, 1), noisy_mask(2, 3)}) {
    const Batch batch = whole_epoch({pipeline, png_bytes(mask), mask});
    for (const Transform& view : views) {
      const std::string name = view.field == "image" ? "mask" : view.field + "_mask";
      EXPECT_TRUE(bytes_of(batch[name]) == bytes_of(batch[view.field])) << name << mask.width;
    }
  }
}

TEST(Annotations, APolicyMovesTheMaskAndLeavesItsClasses) {
  // No colour operation of one policy step makes this picture black, so black is the fill.
  Image mask{40, 40, 1, std::vector<std::uint8_t>(1600, 100)};
  const Transform policy{{CenterCrop{40}, RandAugment{.num_ops = 1}, Grayscale{}}, DType::uint8};
  const Batch batch =
      whole_epoch({ImagePipeline(policy).with_annotations({.mask = true}), png_bytes(mask), mask});
  std::string wanted = bytes_of(batch["image"]);
  for (char& level : wanted) level = level == 0 ? '\xff' : char{100};
  EXPECT_TRUE(bytes_of(batch["mask"]) == wanted);
  EXPECT_NE(wanted.find('\xff'), std::string::npos);
}

TEST(Annotations, PointsNeedNoBoxes) {
  const std::array<Keypoint, 2> points{{{3, 4}, {1, 1, 2}}};
  const std::array swapped{1, 0};
  const ImagePipeline pipeline(Transform{{RandomHorizontalFlip{1}, CenterCrop{6}}});
  const Batch batch = whole_epoch({pipeline.with_annotations({.keypoints = 3}),
                                   png_bytes(noisy_mask(10, 10)),
                                   {},
                                   {{.keypoints = points, .flip_indices = swapped}}});
  std::vector<float> numbers(batch["keypoints"].element_count());
  batch["keypoints"].copy_to_host(std::as_writable_bytes(std::span(numbers)));
  EXPECT_THAT(std::vector(numbers.end() - 9, numbers.end()),
              testing::ElementsAre(6, -1, 0, 4, 2, 1, 0, 0, 0));
}

TEST(Annotations, ThatCannotFollowOrHaveNoFieldAreRefused) {
  const ImagePipeline with_function(Transform{{RandomApply{{invert_step()}}, CenterCrop{4}}});
  EXPECT_THAT(error_of<Error>([&] { with_function.with_annotations({.boxes = true}); }),
              says("cannot follow the step Apply"));
  const ImagePipeline plain(eval_transform(4));
  EXPECT_THAT(error_of<Error>([&] { plain.with_annotations({.mask_fill = 256}); }),
              says("mask_fill is 256"));

  const Image mask = noisy_mask(5, 4);
  const auto error_with = [&](const ImagePipeline& pipeline, const std::optional<Image>& given,
                              const std::vector<Object>& objects) {
    return error_of<Error>([&] { whole_epoch({pipeline, png_bytes(mask), given, objects}); });
  };
  const ImagePipeline masked = plain.with_annotations({.mask = true});
  const ImagePipeline boxed = plain.with_annotations({.boxes = true});
  const Keypoint point;
  EXPECT_THAT(error_with(plain, mask, {}), says("with_annotations"));
  EXPECT_THAT(error_with(masked, {}, {}), says("was given none"));
  EXPECT_THAT(error_with(masked, textured_image(5, 4), {}), says("three channels"));
  EXPECT_THAT(error_with(masked, noisy_mask(4, 5), {}),
              says("its mask is 4 x 5", "exif_orientation"));
  EXPECT_THAT(error_with(masked, mask, {Object{}}), says("no boxes or keypoints"));
  EXPECT_THAT(error_with(boxed, {}, {{.box = {NAN, 0, 1, 1}}}), says("NaN"));
  EXPECT_THAT(error_with(boxed, {}, {{.keypoints = {&point, 1}}}), says("has 1 keypoints"));
  EXPECT_THAT(error_with(boxed, {}, {{.box = {2, 0, 1, 1}}}), says("ends before it begins"));
  const std::array<Keypoint, 2> pair{};
  EXPECT_THAT(error_with(ImagePipeline(train_transform(4)).with_annotations({.keypoints = 2}), {},
                         {{.keypoints = pair}}),
              says("Object::flip_indices"));
}

TEST(Annotations, AtAUrlAreRefusedBeforeAnyRequest) {
  const auto open = [] {
    AnnotatedImages(".", {.masks = "http://127.0.0.1/masks"}, eval_transform(4));
  };
  EXPECT_THAT(error_of<Error>(open), says("local files only"));
}

class AnnotationsOnADevice : public OnADevice {
 protected:
  /// The first four images have no objects, and the kernels send the last one back.
  std::filesystem::path write_data_set() {
    std::string images;
    std::string objects;
    std::filesystem::path photo;
    for (int i = 0; i < 12; ++i) {
      const std::string id = std::to_string(i);
      photo = folder_.write("images/" + id + ".jpg", "");
      write_jpeg(photo, textured_image(90 + 7 * i, 120 - 5 * i));
      write_png(folder_.write("masks/" + id + ".png", ""), noisy_mask(90 + 7 * i, 120 - 5 * i));
      images.append(R"(,{"id":)")
          .append(id)
          .append(R"(,"file_name":")")
          .append(id)
          .append(R"(.jpg"})");
      for (int k = 4; k <= i; ++k) {
        objects += R"(,{"image_id":)" + id + R"(,"category_id":)" + std::to_string(k) +
                   R"(,"keypoints":[40,40,2],"bbox":[)" + std::to_string(7 * k) + ",9,30,50]}";
      }
    }
    const std::string bytes = read_file(photo);
    folder_.write("images/11.jpg", bytes.substr(0, bytes.size() * 4 / 5) + "\xff\xd9");
    folder_.write("coco.json", R"({"images":[)" + images.substr(1) + R"(],"annotations":[)" +
                                   objects.substr(1) + "]}");
    return photo.parent_path().parent_path();
  }

  static std::vector<std::string> every_field(DataLoader& loader) {
    std::vector<std::string> fields;
    for (const Batch& batch : loader.epoch(0)) {
      for (const char* name :
           {"image", "mask", "boxes", "labels", "crowd", "keypoints", "image_id"})
        fields.push_back(bytes_of(batch[name]));
    }
    return fields;
  }
};

TEST_P(AnnotationsOnADevice, AreAsOnTheCpuWhileTheKernelsDecode) {
  using enum detail::NamedRecipe;
  const std::filesystem::path root = write_data_set();
  for (const auto& [recipe, collate] :
       {std::pair(segmentation, Collate::pad), std::pair(timm, Collate::pack)}) {
    const AnnotatedImages images{root / "images",
                                 {root / "masks", root / "coco.json", 255, true, collate},
                                 views_of(recipe, 64, DType::bfloat16)};
    LoaderOptions options = on_gpu();
    options.batch_size = 4;
    DataLoader gpu(images, options);
    DataLoader cpu(images, {.batch_size = 4, .num_workers = 0, .device = "cpu"});
    EXPECT_TRUE(every_field(gpu) == every_field(cpu));
    EXPECT_EQ(gpu.stats().decoded.gpu >= 11, GetParam().decode == Decode::gpu);
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, AnnotationsOnADevice,
                         testing::Values(DeviceRoute{false, Decode::cpu},
                                         DeviceRoute{false, Decode::gpu}),
                         name_of_route);
INSTANTIATE_TEST_SUITE_P(Simulated, AnnotationsOnADevice,
                         testing::Values(DeviceRoute{true, Decode::gpu}), name_of_route);

}  // namespace
}  // namespace pinfeed::vision::test
