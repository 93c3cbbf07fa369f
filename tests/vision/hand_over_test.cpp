#include <fmt/core.h>

#include <set>

#include <pinfeed/detail/loader_memory.hpp>

#include "kernels/jpeg_files.hpp"
#include "kernels/png_files.hpp"
#include "on_a_device.hpp"

namespace pinfeed::vision::test {
namespace {

using pinfeed::test::CapturedLog;
using pinfeed::test::make_jpeg;
using Files = std::vector<std::string>;

std::string sound_jpeg(int number) { return make_jpeg({60 + number, 90}); }

/// The scan ends early. The kernels reject that, and libjpeg fills the rest with grey.
std::string short_jpeg(int number) {
  const std::string file = sound_jpeg(number);
  return file.substr(0, file.find('\x55', file.size() * 3 / 4)) + "\xFF\xD9";
}

/// The header is sound, but libjpeg refuses what it finds in the scan.
std::string ruined_jpeg() {
  std::string file = sound_jpeg(0);
  return file.insert(file.find('\x55', file.size() * 3 / 4), "\xFF\xC4");
}

Files jpegs_with_short_ones(int count, std::initializer_list<int> damaged) {
  Files files;
  for (int i = 0; i < count; ++i) files.push_back(sound_jpeg(i));
  for (const int i : damaged) files[i] = short_jpeg(i);
  return files;
}

/// Each sample has two images, with a pipeline for each: file i, and file i + 1.
struct ImagePairs {
  Files files;
  ImagePipeline left{train_transform(24)};
  ImagePipeline right{Transform{{Resize{30}, RandomCrop{17}}, DType::uint8, Layout::nhwc, "right"}};

  std::size_t size() const { return files.size() - 1; }
  void prepare(const LoaderInfo& loader) {
    left.prepare(loader);
    right.prepare(loader);
  }
  Schema schema() const {
    Schema schema = left.schema();
    for (const Field& field : right.schema()) schema.push_back(field);
    return schema;
  }
  std::vector<DeviceStage> device_stages() const {
    std::vector<DeviceStage> stages = left.device_stages();
    for (const DeviceStage& stage : right.device_stages()) stages.push_back(stage);
    return stages;
  }
  void get(std::size_t index, Sample& out) const {
    left.load(std::as_bytes(std::span(files[index])), out);
    right.load(std::as_bytes(std::span(files[index + 1])), out);
  }
};

class PairReader final : public StreamReader {
 public:
  PairReader(ImagePairs pairs, const StreamPart& part)
      : pairs_(std::move(pairs)), next_(part.index), step_(part.count) {}

  bool next(Sample& out) override {
    if (next_ >= pairs_.size()) return false;
    pairs_.get(std::exchange(next_, next_ + step_), out);
    return true;
  }

 private:
  ImagePairs pairs_;
  std::size_t next_;
  std::size_t step_;
};

/// It may be opened only once for each part, as a socket can.
StreamDataset stream_of(ImagePairs pairs, const std::string& device, bool offload = true) {
  pairs.prepare({Device::choose(device)});
  const auto open = [pairs, opened = false](const StreamPart& part) mutable {
    if (std::exchange(opened, true)) throw Error("the stream was read again");
    return std::make_unique<PairReader>(pairs, part);
  };
  return {pairs.schema(), open, pairs.device_stages(), false, offload};
}

std::vector<std::string> images_of(DataLoader& loader) {
  std::vector<std::string> images;
  for (const Batch& batch : loader.epoch(0)) {
    images.push_back(bytes_of(batch["image"]) + bytes_of(batch["right"]));
  }
  return images;
}

class HandOver : public OnADevice {};

TEST_P(HandOver, GivesTheCpusBatchesFromAStreamWithDamagedJpegs) {
  const ImagePairs pairs{jpegs_with_short_ones(24, {5, 6, 22})};
  for (const int workers : {0, 2}) {
    DataLoader on_cpu(stream_of(pairs, "cpu"), {.batch_size = 5, .num_workers = workers});
    DataLoader loader(stream_of(pairs, "cuda"),
                      {.batch_size = 5, .num_workers = workers, .device = "cuda"});
    EXPECT_TRUE(images_of(loader) == images_of(on_cpu));
    // Each damaged file is in two samples, and the other image of a sample stays on the GPU.
    EXPECT_EQ(loader.stats().decoded.rejected, 6U);
    EXPECT_EQ(loader.stats().decoded.gpu, 2 * 23U - 6);
  }
}

TEST_P(HandOver, RepairsARowOfAStreamAgainAfterADeathHasCutThatShort) {
  const ImagePairs pairs{jpegs_with_short_ones(4, {0})};
  StreamDataset stream = stream_of(pairs, "cuda");
  DeviceStage& stage = stream.device_stages[0];
  stage.repair = [repair = stage.repair, table = stage.consumes[1],
                  mark = folder_.path() / "died"](Sample& sample) {
    if (!std::filesystem::create_directory(mark)) return repair(sample);
    std::ranges::fill(sample.bytes(table, 256), std::byte{0x7f});
    std::_Exit(1);
  };
  const CapturedLog log;
  DataLoader on_cpu(stream_of(pairs, "cpu"), {.batch_size = 4, .num_workers = 0});
  DataLoader loader(stream, {.batch_size = 4, .num_workers = 1, .device = "cuda"});
  EXPECT_TRUE(images_of(loader) == images_of(on_cpu));
  EXPECT_EQ(loader.stats().worker_restarts, 1U);
}

TEST_P(HandOver, FailsAtTheSameSampleOfAStreamAsTheCpu) {
  ImagePairs pairs{jpegs_with_short_ones(12, {})};
  pairs.files[8] = ruined_jpeg();
  std::vector<std::string> errors;
  for (const char* device : {"cpu", "cuda"}) {
    DataLoader loader(stream_of(pairs, device),
                      {.batch_size = 3, .num_workers = 1, .device = device});
    errors.push_back(error_of<SampleError>([&] { images_of(loader); }));
    EXPECT_EQ(loader.stats().samples, 6U);
  }
  EXPECT_THAT(errors[0], says("sample 7 of", "damaged"));
  EXPECT_EQ(errors[1], errors[0]);
}

TEST_P(HandOver, LeavesAStreamThatHasNotOptedInToTheWorkers) {
  DataLoader loader(stream_of({jpegs_with_short_ones(6, {2})}, "cuda", false), on_gpu());
  images_of(loader);
  EXPECT_EQ(loader.stats().decoded.setting, 10U);
  EXPECT_EQ(loader.stats().decoded.gpu + loader.stats().rejected_samples, 0U);
}

TEST_P(HandOver, NamesAStageThatRejectsARowOfAStreamAndCannotRepairIt) {
  for (const auto& repair : {std::function<void(Sample&)>(), {[](Sample&) {}}}) {
    StreamDataset stream = stream_of({jpegs_with_short_ones(6, {0})}, "cuda");
    stream.device_stages[0].repair = repair;
    DataLoader loader(stream, on_gpu());
    EXPECT_THAT(error_of([&] { images_of(loader); }), says("stage \"images", "sample 0", "repair"));
  }
}

TEST_P(HandOver, DecodesSeveralPipelinesOfAnIndexedSample) {
  const ImagePairs pairs{jpegs_with_short_ones(12, {5, 6})};
  DataLoader on_cpu(pairs, {.batch_size = 5, .num_workers = 0});
  DataLoader loader(pairs, {.batch_size = 5, .num_workers = 2, .device = "cuda"});
  EXPECT_TRUE(images_of(loader) == images_of(on_cpu));
  EXPECT_EQ(loader.stats().skipped_samples, 0U);
  EXPECT_EQ(loader.stats().decoded.rejected, 4U);
  EXPECT_EQ(loader.stats().decoded.gpu, 2 * 11U - 4);
}

TEST_P(HandOver, GivesTheCpusBatchesAndSkipsFromPngsAmongJpegs) {
  Rng rng(1);
  for (int i = 0; i < 60; ++i) {
    const auto png = pinfeed::test::make_png(pinfeed::test::draw_png_spec(rng, 60));
    folder_.write(fmt::format("{}.png", i), i % 3 == 0 ? damaged_png(png, rng) : png.file());
    if (i % 10 == 0) folder_.write(fmt::format("{}.jpg", i), sound_jpeg(i));
  }
  const CapturedLog log;
  const ImageFolder files{FileList::scan_flat(folder_.path()), train_transform(24)};
  LoaderOptions options{.batch_size = 11, .num_workers = 2, .on_error = OnError::skip};
  DataLoader on_cpu(files, options);
  options.device = "cuda";
  options.decode = Decode::gpu;
  options.cache_bytes = 4 << 20;
  DataLoader loader(files, options);
  for (const int epoch : {0, 1}) {
    std::vector<std::string> expected;
    std::vector<std::string> images;
    for (const Batch& batch : on_cpu.epoch(epoch)) expected.push_back(bytes_of(batch["image"]));
    for (const Batch& batch : loader.epoch(epoch)) images.push_back(bytes_of(batch["image"]));
    EXPECT_TRUE(images == expected);
  }
  EXPECT_GT(on_cpu.stats().skipped_samples, 0U);
  EXPECT_EQ(loader.stats().skipped_samples, on_cpu.stats().skipped_samples);
  EXPECT_GE(loader.stats().decoded.gpu, 2 * 46U);
  EXPECT_GE(loader.stats().memory_cache_hits, 46U);
}

TEST_P(HandOver, LetsWorkersDecodeTheirSpareShareOfPngsForTheSameBatches) {
  for (int i = 0; i < 64; ++i) {
    folder_.write(fmt::format("{}.png", i), pinfeed::test::make_png({30 + i, 20}).file());
    if (i < 8) folder_.write(fmt::format("{}.jpg", i), sound_jpeg(i));
  }
  struct Spared : ImageFolder {
    double share;
    void prepare(const LoaderInfo& loader) {
      ImageFolder::prepare(loader);
      if (loader.memory->spare_share()) loader.memory->spare_share()->set(share);
    }
  };
  std::set<std::string> batches;
  const auto count_on_gpu = [&](double share, Decode decode) {
    DataLoader loader(Spared{{FileList::scan_flat(folder_.path()), train_transform(16)}, share},
                      {.batch_size = 72, .num_workers = 2, .device = "cuda", .decode = decode});
    for (const Batch& batch : loader.epoch(0)) batches.insert(bytes_of(batch["image"]));
    EXPECT_EQ(loader.stats().decoded.gpu + loader.stats().decoded.setting, 72U);
    return static_cast<double>(loader.stats().decoded.gpu);
  };
  EXPECT_EQ(count_on_gpu(0, Decode::automatic), 72);
  EXPECT_NEAR(count_on_gpu(0.5, Decode::automatic), 40, 16);
  EXPECT_EQ(count_on_gpu(1, Decode::automatic), 8);
  EXPECT_EQ(count_on_gpu(1, Decode::gpu), 72);
  EXPECT_EQ(batches.size(), 1U);
}

TEST_P(HandOver, CountsEachImageUnderItsReasonAndSaysEachReasonOnce) {
  for (int i = 0; i < 70; ++i) {
    folder_.write(fmt::format("sound{}.jpg", i), sound_jpeg(0));
    folder_.write(fmt::format("progressive{}.jpg", i), make_jpeg({.progressive = true}));
  }
  write_png(folder_.path() / "a.png", textured_image(64, 64));
  folder_.write("rgb.jpg", make_jpeg({.rgb = true}));
  folder_.write("short.jpg", short_jpeg(0));
  folder_.write("wide.jpg", make_jpeg({4000, 8}));
  const auto counts_of = [&](const std::vector<Step>& steps, Decode decode) {
    DataLoader loader(ImageFolder{FileList::scan_flat(folder_.path()), Transform{steps}},
                      {.batch_size = 16, .num_workers = 2, .device = "cuda", .decode = decode});
    for (const Batch& batch : loader.epoch(0)) EXPECT_EQ(batch.size(), 16U);
    const DecodeCounts n = loader.stats().decoded;
    return std::vector{n.gpu, n.format, n.progressive, n.chain, n.rejected, n.setting};
  };
  using testing::ElementsAre;
  const CapturedLog log;
  const ResizeTo tall_first{.size = 8, .as_pillow_13 = true};
  EXPECT_THAT(counts_of({tall_first}, Decode::automatic), ElementsAre(71, 1, 70, 1, 1, 0));
  EXPECT_THAT(counts_of({tall_first}, Decode::cpu), ElementsAre(0, 0, 0, 0, 0, 144));
  EXPECT_THAT(log.warnings(), ElementsAre(says("on the CPU", "progressive")));
  EXPECT_THAT(counts_of({tall_first, invert_step()}, Decode::gpu), ElementsAre(0, 0, 0, 144, 0, 0));
  EXPECT_THAT(log.warnings(), ElementsAre(testing::_, says("64 of the first 64", "function")));
}

INSTANTIATE_TEST_SUITE_P(Gpu, HandOver, testing::Values(DeviceRoute{false}), name_of_route);
INSTANTIATE_TEST_SUITE_P(Simulated, HandOver, testing::Values(DeviceRoute{true}), name_of_route);

}  // namespace
}  // namespace pinfeed::vision::test
