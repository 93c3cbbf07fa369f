#include "damaged_jpegs.hpp"
#include "recipe.hpp"

namespace pinfeed::vision::test {
namespace {

class ImagesOnGpu : public testing::TestWithParam<Decode> {
 protected:
  void SetUp() override {
    if (cuda_device_count() == 0) GTEST_SKIP() << "no GPU";
  }

  static LoaderOptions on_gpu() {
    return {.num_workers = 2, .device = "cuda", .decode = GetParam()};
  }

  /// The CPU path, which the other tests hold to Pillow, is the reference.
  static void expect_as_on_cpu(const Paths& files, const std::vector<Transform>& views,
                               const DecodeOptions& decode = {}) {
    const std::vector<Outcome> cpu = load_views(files, views, decode);
    const std::vector<Outcome> gpu = load_views(files, views, decode, on_gpu());
    for (std::size_t i = 0; i < cpu.size(); ++i) {
      EXPECT_TRUE(cpu[i].bytes == gpu[i].bytes && cpu[i].geometry == gpu[i].geometry)
          << files[i / views.size()] << ", view " << i % views.size() << ": " << cpu[i].bytes.size()
          << " bytes on the CPU, " << gpu[i].bytes.size() << " on the GPU";
    }
  }

  TempFolder folder_;
};

/// One view that needs a second pass would keep the whole image from the kernels.
std::vector<Transform> chains_of_one_pass(int count) {
  std::vector<Transform> chains = random_chains(count, 4);
  std::erase_if(chains, [](const Transform& chain) {
    detail::ViewPlanner planner(chain.steps, {131, 150}, 1, Rng());
    planner.next_pass();
    return !planner.done();
  });
  return chains;
}

TEST_P(ImagesOnGpu, EqualPillowOnRealPhotos) {
  const auto photos = real_data("imagenet-sample");
  if (!photos) GTEST_SKIP() << "no real photos";
  const std::vector<Transform> views{train_transform(224, DType::uint8),
                                     eval_transform(224, DType::uint8)};
  EXPECT_EQ(expect_views_equal_pillow(files_below(*photos), views, {}, on_gpu()), 0U);
}

TEST_P(ImagesOnGpu, MixEveryFormatInOneBatchInEveryDtypeAndLayout) {
  std::vector<Transform> views;
  for (const DType dtype : {DType::uint8, DType::float32, DType::float16, DType::bfloat16}) {
    views.push_back(train_transform(33, dtype, Layout::nchw));
    views.push_back(eval_transform(32, dtype, Layout::nhwc));
  }
  expect_as_on_cpu(make_images("formats", folder_), views);
}

TEST_P(ImagesOnGpu, AreAsOnTheCpuForEveryRealKind) {
  const auto folder = real_data("images");
  if (!folder) GTEST_SKIP() << "no real images";
  expect_as_on_cpu(files_below(*folder), {train_transform(64), eval_transform(64)},
                   {.exif_orientation = true});
}

TEST_P(ImagesOnGpu, AreAsOnTheCpuForEveryOrderOfSteps) {
  const Paths files = make_images("jpegs", folder_);
  for (const Transform& chain : chains_of_one_pass(100)) expect_as_on_cpu(files, {chain});
  expect_as_on_cpu(files, random_chains(20, 5));
}

TEST_P(ImagesOnGpu, AreTurnedUprightAsOnTheCpu) {
  const Transform flipped_first{
      {RandomHorizontalFlip{}, RandomVerticalFlip{}, RandomResizedCrop{20}}};
  expect_as_on_cpu(make_images("orientations", folder_), {flipped_first, eval_transform(20)},
                   {.exif_orientation = true});
}

TEST_P(ImagesOnGpu, AreAsOnTheCpuForSlivers) {
  for (const Size size : {Size(2000, 1), Size(1, 1024), Size(1, 1), Size(900, 5)}) {
    write_jpeg(folder_.path() / (std::to_string(size.width + size.height) + ".jpg"),
               textured_image(size.width, size.height));
  }
  for (const Transform& view : {train_transform(), eval_transform(), Transform{{ResizeTo{9}}}}) {
    expect_as_on_cpu(files_below(folder_.path()), {view});
  }
}

TEST_P(ImagesOnGpu, AreAcceptedOrRefusedAsOnTheCpuWhenDamaged) {
  const TempFolder sound;
  expect_as_on_cpu(damaged_jpegs(make_images("jpegs", sound), folder_, 150), {small_crop()});
}

TEST_P(ImagesOnGpu, AreHeldToTheLimits) {
  write_jpeg(folder_.path() / "a.jpg", textured_image(64, 64));
  for (const DecodeOptions& limits :
       {DecodeOptions{.max_pixels = 100}, DecodeOptions{.max_file_bytes = 100},
        DecodeOptions{.max_header_bytes = 100}}) {
    DataLoader loader(
        ImageFolder(FileList::scan_flat(folder_.path()), {train_transform(8), limits}), on_gpu());
    EXPECT_THAT(error_of<SampleError>([&] { loader.epoch(0).next(); }),
                says("a.jpg", "limit is 100"));
  }
}

INSTANTIATE_TEST_SUITE_P(Decoded, ImagesOnGpu, testing::Values(Decode::cpu, Decode::gpu),
                         [](const testing::TestParamInfo<Decode>& where) {
                           return where.param == Decode::cpu ? "ByWorkers" : "ByKernels";
                         });

}  // namespace
}  // namespace pinfeed::vision::test
