#include <fmt/core.h>

#include <pinfeed/pinfeed.hpp>
#include <pinfeed/vision.hpp>

#include "kernels/jpeg_files.hpp"
#include "kernels/kernels.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace pinfeed::test {
namespace {

struct Delivery {
  /// Every field of every batch.
  std::vector<Pixels> fields;
  LoaderStats stats;
};

Delivery deliver(const vision::ImageFolder& photos, const char* device, Decode decode,
                 std::size_t batch_size = 16, std::size_t ahead = 3) {
  DataLoader loader(photos, {.batch_size = batch_size,
                             .shuffle = true,
                             .num_workers = 2,
                             .prefetch_batches = ahead,
                             .device = device,
                             .decode = decode,
                             .on_error = OnError::skip});
  Delivery delivery;
  for (const int epoch : {0, 1}) {
    for (const Batch& batch : loader.epoch(epoch)) {
      for (const char* name : {"image", "small", "label", "valid"}) {
        if (!batch.contains(name)) continue;
        Pixels& bytes = delivery.fields.emplace_back(batch[name].size_bytes());
        batch[name].copy_to_host(std::as_writable_bytes(std::span(bytes)));
      }
    }
  }
  delivery.stats = loader.stats();
  return delivery;
}

/// Returns the statistics of decoding on the GPU.
LoaderStats expect_same_everywhere(const vision::ImageFolder& photos) {
  const Delivery expected = deliver(photos, "cpu", Decode::cpu);
  LoaderStats stats;
  for (const Decode decode : {Decode::cpu, Decode::automatic, Decode::gpu}) {
    const Delivery actual = deliver(photos, "cuda", decode);
    EXPECT_EQ(actual.fields.size(), expected.fields.size());
    for (std::size_t i = 0; i < std::min(actual.fields.size(), expected.fields.size()); ++i) {
      EXPECT_TRUE(same_bytes(actual.fields[i], expected.fields[i]))
          << "field " << i << " with decode " << static_cast<int>(decode);
    }
    stats = actual.stats;
  }
  return stats;
}

void write_mixed_files(const TempFolder& folder) {
  int count = 0;
  const auto add = [&](const std::string& file) {
    ++count;
    return folder.write(fmt::format("class{}/{}.jpg", count % 3, count), file);
  };
  for (const Sampling& sampling : covered_samplings()) {
    const std::string file = make_jpeg({200 + count, 150, sampling, 90, count % 2 * 5});
    const std::size_t middle = file.find('\x55', file.size() / 2);
    add(file);
    add(file.substr(0, middle));
    add(file.substr(0, middle) + "\xFF\xD9");
    add(std::string(file).insert(middle, "\xFF\xC4"));
    add(std::string(file).replace(middle, 1, "T"));
  }
  add(make_jpeg({.progressive = true}));
  add(make_jpeg({.sampling = {3, 4, 1}}));
  add(make_jpeg({.rgb = true}));
  add(make_jpeg({1, 1}));
  add(make_jpeg({1, 2000}));
  vision::write_png(add(""), {64, 48, 3, libjpeg_pixels(make_jpeg({})).value()});
}

class GpuDecoding : public ::testing::Test {
 protected:
  void SetUp() override {
    if (cuda_device_count() == 0) GTEST_SKIP() << "no GPU";
  }

 private:
  CapturedLog skipped_files_;
};

TEST_F(GpuDecoding, DeliversTheCpusBatchesFromMixedAndDamagedFiles) {
  const TempFolder folder;
  write_mixed_files(folder);
  const vision::Transform small{.steps = {vision::Resize{20, vision::Interpolation::bicubic},
                                          vision::RandomCrop{18, 3}, vision::Grayscale{}},
                                .dtype = DType::uint8,
                                .layout = vision::Layout::nhwc,
                                .field = "small"};
  const LoaderStats stats = expect_same_everywhere(
      {folder.path(), std::vector{vision::train_transform(64, DType::bfloat16), small}});
  EXPECT_GT(stats.rejected_samples, 0U);
  EXPECT_GT(stats.offloaded_samples, stats.rejected_samples);
  EXPECT_GT(stats.skipped_samples, 0U);
}

TEST_F(GpuDecoding, DeliversTheCpusBatchesWhenManySmallOnesShareALaunch) {
  const TempFolder folder;
  write_mixed_files(folder);
  const vision::ImageFolder photos(folder.path(), vision::train_transform(64));
  EXPECT_TRUE(deliver(photos, "cuda", Decode::gpu, 2, 32).fields ==
              deliver(photos, "cpu", Decode::cpu, 2).fields);
}

TEST_F(GpuDecoding, DeliversTheCpusBatchesFromRealPhotosAndRejectsNone) {
  const auto folder = real_data("imagenet-sample");
  if (!folder) GTEST_SKIP() << "no real photos";
  for (const auto& transform :
       {vision::train_transform(), vision::eval_transform(224, DType::uint8)}) {
    const LoaderStats stats = expect_same_everywhere({*folder, transform});
    EXPECT_GE(stats.offloaded_samples, stats.samples);
    EXPECT_EQ(stats.rejected_samples, 0U);
  }
}

TEST_F(GpuDecoding, DeliversTheCpusBatchesFromRememberedSyncPointsOnAnyBudget) {
  const TempFolder mixed;
  write_mixed_files(mixed);
  for (const auto& folder : {mixed.path(), real_data("imagenet-sample").value_or(mixed.path())}) {
    for (const std::size_t bytes : {1, 10'000, 4'000'000}) {
      expect_same_everywhere({folder, {vision::train_transform(64), {.sync_points_bytes = bytes}}});
    }
  }
}

TEST_F(GpuDecoding, NamesASyncPointBudgetThatDoesNotFit) {
  const TempFolder folder;
  folder.write("a/a.jpg", make_jpeg({}));
  const vision::ImageFolder photos(
      folder.path(), {vision::train_transform(64), {.sync_points_bytes = std::size_t{900} << 30}});
  EXPECT_THAT(error_of([&] { deliver(photos, "cuda", Decode::gpu); }),
              says("900 GiB of sync_points_bytes", "Lower it"));
}

TEST_F(GpuDecoding, DeliversTheCpusBatchesFromRealFilesOfEveryKind) {
  const auto folder = real_data("images");
  if (!folder) GTEST_SKIP() << "no real images";
  expect_same_everywhere({*folder, {vision::train_transform(48), {.exif_orientation = true}}});
}

}  // namespace
}  // namespace pinfeed::test
