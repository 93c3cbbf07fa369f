// Masks that the kernels decode. The CPU's are held to Pillow and torchvision in tests/python.

#include <zlib.h>

#include "kernels/png_files.hpp"
#include "on_a_device.hpp"

namespace pinfeed::vision::test {
namespace {

using pinfeed::test::CapturedLog;
using pinfeed::test::MadePng;
using pinfeed::test::make_png;
using pinfeed::test::PngColour;
using pinfeed::test::PngSpec;

PngSpec mask_spec(PngColour colour = PngColour::grey, int bits = 8, std::uint64_t seed = 1) {
  return {
      .width = 71, .height = 53, .colour = colour, .bits = bits, .chunk_bytes = 0, .seed = seed};
}

class MaskFiles : public OnADevice {
 protected:
  void add(const PngSpec& spec, const std::string& mask) {
    const std::string name = std::to_string(100 + count_++);
    write_jpeg(folder_.write("images/" + name + ".jpg", ""),
               textured_image(spec.width, spec.height));
    root_ = folder_.write("masks/" + name + ".png", mask).parent_path().parent_path();
  }
  void add(const PngSpec& spec) { add(spec, make_png(spec).file()); }

  /// Each batch's masks, or its error.
  std::vector<std::string> load(const std::vector<Transform>& views, LoaderOptions options) {
    options.batch_size = batch_size_;
    options.num_workers = 2;
    DataLoader loader(AnnotatedImages{root_ / "images", {root_ / "masks"}, views}, options);
    std::vector<std::string> outcomes;
    try {
      for (const Batch& batch : loader.epoch(0)) {
        for (const Tensor& field : batch.fields()) {
          if (field.name().ends_with("mask")) outcomes.push_back(bytes_of(field));
        }
      }
    } catch (const SampleError& error) {
      const std::string text = error.what();
      outcomes.push_back(text.substr(text.find("masks/")));
    }
    stats_ = loader.stats();
    return outcomes;
  }

  void expect_as_on_the_cpu(const std::vector<Transform>& views, OnError on_error = {}) {
    LoaderOptions options = on_gpu();
    options.on_error = on_error;
    const std::vector<std::string> expected = load(views, {.on_error = on_error});
    EXPECT_FALSE(expected.empty());
    EXPECT_TRUE(load(views, options) == expected);
  }

  std::size_t count_ = 0;
  std::size_t batch_size_ = 4;
  std::filesystem::path root_;
  LoaderStats stats_;
};

TEST_P(MaskFiles, OfEveryDepthFollowEveryMoveAsOnTheCpu) {
  for (const std::uint64_t seed : {1, 2}) {
    for (const int bits : {1, 2, 4, 8}) add(mask_spec(PngColour::palette, bits, seed));
    for (const int bits : {1, 8}) add(mask_spec(PngColour::grey, bits, seed));
  }
  const Transform warped{{RandomRotation{{-40, 40}}, RandomResizedCrop{40}, RandomHorizontalFlip{},
                          RandomRotation{{-9, 9}}, CenterCrop{50}}};
  Transform second = train_transform(24);
  second.field = "second";
  expect_as_on_the_cpu({warped, second});
  expect_as_on_the_cpu({Transform{{RandomResize{30, 90}}}});
  expect_as_on_the_cpu({Transform{}});
  EXPECT_EQ(stats_.decoded.gpu, count_);
  EXPECT_EQ(stats_.rejected_samples, 0U);
}

TEST_P(MaskFiles, AreCopiedToTheGpuAsFiles) {
  add(mask_spec());
  expect_as_on_the_cpu({train_transform(600)});
  EXPECT_LT(stats_.copied_bytes, 600U * 600 / 2);
}

TEST_P(MaskFiles, ComeFromTheMemoryCacheInLaterEpochs) {
  for (const bool is_mosaic : {false, true}) {
    for (const std::uint64_t seed : {1, 2, 3, 4}) add(mask_spec(PngColour::palette, 4, seed));
    const AnnotatedImages scenes(root_ / "images", {root_ / "masks"},
                                 is_mosaic ? Transform{{Mosaic{40}}} : train_transform(24));
    const auto masks_of = [](DataLoader& loader, int epoch) {
      std::string masks;
      for (const Batch& batch : loader.epoch(epoch)) masks += bytes_of(batch["mask"]);
      return masks;
    };
    DataLoader plain(scenes, {.batch_size = 2, .num_workers = 0});
    const std::string expected = masks_of(plain, 5);
    LoaderOptions options = on_gpu();
    options.batch_size = 2;
    options.cache_bytes = 1 << 20;
    DataLoader cached(scenes, options);
    masks_of(cached, 0);
    for (const char* name : {"images", "masks"}) std::filesystem::remove_all(root_ / name);
    EXPECT_TRUE(masks_of(cached, 5) == expected);
  }
}

TEST_P(MaskFiles, ThatTheKernelsGiveUpOnOrDoNotTakeComeFromAWorker) {
  add({.width = 2, .height = 3000, .colour = PngColour::grey, .flush = Z_BLOCK});
  MadePng deep = make_png({.colour = PngColour::grey, .bits = 16, .filter = 0});
  for (std::size_t at = 0; at < deep.rows.size(); ++at) {
    if (at % (1 + 2 * deep.spec.width) % 2 == 1) deep.rows[at] = 0;
  }
  deep.compress();
  add(deep.spec, deep.file());
  add(mask_spec());
  expect_as_on_the_cpu({train_transform(24)});
  EXPECT_EQ(stats_.samples, 3U);
  EXPECT_EQ(stats_.decoded.rejected, 1U);
}

TEST_P(MaskFiles, AreAcceptedOrRefusedAsOnTheCpu) {
  const CapturedLog log;
  Rng rng(4);
  batch_size_ = 1;
  for (int round = 0; round < 60; ++round) {
    const MadePng png = make_png(round % 3 == 0 ? pinfeed::test::draw_png_spec(rng, 24)
                                                : mask_spec(PngColour::palette, 4, round));
    add(png.spec, round % 3 == 1 ? damaged_png(png, rng) : png.file());
  }
  expect_as_on_the_cpu({train_transform(16)}, OnError::skip);
  EXPECT_GT(stats_.rejected_samples, 5U);
  EXPECT_GT(stats_.skipped_samples, 15U);
}

TEST_P(MaskFiles, WithABrokenStreamAreNamedAsOnTheCpu) {
  MadePng png = make_png(mask_spec());
  png.stream.resize(png.stream.size() / 2);
  add(png.spec, png.file());
  expect_as_on_the_cpu({train_transform(16)});
  EXPECT_GE(stats_.rejected_samples, 1U);
  EXPECT_EQ(stats_.samples, 0U);
}

INSTANTIATE_TEST_SUITE_P(Gpu, MaskFiles, testing::Values(DeviceRoute{false}), name_of_route);
INSTANTIATE_TEST_SUITE_P(Simulated, MaskFiles, testing::Values(DeviceRoute{true}), name_of_route);

}  // namespace
}  // namespace pinfeed::vision::test
