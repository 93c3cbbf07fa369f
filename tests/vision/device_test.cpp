#include "damaged_jpegs.hpp"
#include "on_a_device.hpp"

namespace pinfeed::vision::test {
namespace {

class ImagesOnADevice : public OnADevice {
 protected:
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
};

TEST_P(ImagesOnADevice, EqualPillowOnRealPhotos) {
  const auto photos = real_data("imagenet-sample");
  if (!photos) GTEST_SKIP() << "no real photos";
  const std::vector<Transform> views{
      train_transform(224, DType::uint8),
      eval_transform(224, DType::uint8),
      {{RandomResizedCrop{.size = 224, .as_pillow_13 = true}}, DType::uint8}};
  Paths files = files_below(*photos);
  if (GetParam().simulated) files.resize(16);
  EXPECT_EQ(expect_views_equal_pillow(files, views, {}, on_gpu()), 0U);
}

TEST_P(ImagesOnADevice, MixEveryFormatInOneBatchInEveryDtypeAndLayout) {
  std::vector<Transform> views;
  for (const DType dtype : {DType::uint8, DType::float32, DType::float16, DType::bfloat16}) {
    views.push_back(train_transform(33, dtype, Layout::nchw));
    views.push_back(eval_transform(32, dtype, Layout::nhwc));
  }
  expect_as_on_cpu(make_images("formats", folder_), views);
}

TEST_P(ImagesOnADevice, AreAsOnTheCpuForEveryRealKind) {
  const auto folder = real_data("images");
  if (!folder) GTEST_SKIP() << "no real images";
  expect_as_on_cpu(files_below(*folder), {train_transform(64), eval_transform(64)},
                   {.exif_orientation = true});
}

TEST_P(ImagesOnADevice, AreAsOnTheCpuForEveryOrderOfSteps) {
  const Paths files = make_images("jpegs", folder_);
  for (const Transform& chain : random_chains(100, 4)) expect_as_on_cpu(files, {chain});
  expect_as_on_cpu(files, random_chains(20, 5));
}

TEST_P(ImagesOnADevice, AreTurnedUprightAsOnTheCpu) {
  const Transform flipped_first{
      {RandomHorizontalFlip{}, RandomVerticalFlip{}, RandomResizedCrop{20}}};
  expect_as_on_cpu(make_images("orientations", folder_), {flipped_first, eval_transform(20)},
                   {.exif_orientation = true});
}

TEST_P(ImagesOnADevice, AreAsOnTheCpuForSlivers) {
  for (const Size size : {Size(2000, 1), Size(1, 1024), Size(1, 1), Size(900, 5)}) {
    write_jpeg(folder_.path() / (std::to_string(size.width + size.height) + ".jpg"),
               textured_image(size.width, size.height));
  }
  for (const Transform& view : {train_transform(), eval_transform(), Transform{{ResizeTo{9}}}}) {
    expect_as_on_cpu(files_below(folder_.path()), {view});
  }
}

TEST_P(ImagesOnADevice, AreAcceptedOrRefusedAsOnTheCpuWhenDamaged) {
  const TempFolder sound;
  expect_as_on_cpu(damaged_jpegs(make_images("jpegs", sound), folder_, 150), {small_crop()});
}

TEST_P(ImagesOnADevice, AreHeldToTheLimits) {
  write_jpeg(folder_.path() / "a.jpg", textured_image(64, 64));
  for (const DecodeOptions& limits :
       {DecodeOptions{.max_pixels = 100}, DecodeOptions{.max_file_bytes = 100},
        DecodeOptions{.max_header_bytes = 100}}) {
    DataLoader loader(
        ImageFolder{FileList::scan_flat(folder_.path()), {train_transform(8), limits}}, on_gpu());
    EXPECT_THAT(error_of<SampleError>([&] { loader.epoch(0).next(); }),
                says("a.jpg", "limit is 100"));
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, ImagesOnADevice,
                         testing::Values(DeviceRoute{false, Decode::cpu},
                                         DeviceRoute{false, Decode::gpu}),
                         name_of_route);
// Workers decode some of the files here too.
INSTANTIATE_TEST_SUITE_P(Simulated, ImagesOnADevice,
                         testing::Values(DeviceRoute{true, Decode::gpu}), name_of_route);

}  // namespace
}  // namespace pinfeed::vision::test
