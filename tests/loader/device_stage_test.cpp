#include <algorithm>

#include "loader/on_gpu.hpp"

namespace pinfeed::test {
namespace {

struct Staged : Counting {
  std::vector<DeviceStage> stages;
  std::vector<DeviceStage> device_stages() const { return stages; }
};

/// Writes `to` as `from` plus `amount`, after a pause in which a careless loader would deliver.
DeviceStage adding(Kernels& kernels, const std::string& from, const std::string& to, int amount) {
  return {.name = "add",
          .outputs = {{to, DType::int32, {4}}},
          .run =
              [=, &kernels](StageBatch& batch) {
                kernels.sleep(batch.stream(), Ms(3));
                kernels.add(batch.stream(), batch.input(from).data<std::int32_t>(), amount,
                            batch.output(to).data<std::int32_t>(), batch.size() * 4);
              },
          .run_on_cpu =
              [=](StageBatch& batch) {
                const auto input = batch.input(from).host<std::int32_t>();
                std::transform(input.begin(), input.end(), batch.output(to).data<std::int32_t>(),
                               [=](std::int32_t value) { return value + amount; });
              }};
}

/// A worker writes its index either finished or, when offloading, less 1000 for the stage to add.
/// The stage gets every seventh wrong and rejects it, and sample 21 cannot be loaded otherwise.
struct Offloading {
  Kernels* kernels;

  std::size_t size() const { return 40; }
  Schema schema() const { return {{"raw", DType::int32, {variable}}}; }
  void get(std::size_t index, Sample& out) const {
    if (index == 21 && !out.should_offload()) throw SampleError("damaged");
    const auto raw = out.field<std::int32_t>("raw", out.should_offload() ? 2 : 1);
    raw[0] = static_cast<std::int32_t>(index) - (out.should_offload() ? 1000 : 0);
    if (out.should_offload() && index % 7 == 0) raw[1] = 1;
  }
  std::vector<DeviceStage> device_stages() const {
    const auto run = [&gpu = *kernels](StageBatch& batch) {
      auto* values = batch.output("value").data<std::int32_t>();
      auto* rejections = reinterpret_cast<std::int32_t*>(batch.rejections());
      for (std::size_t row = 0; row < batch.size(); ++row) {
        const StagedRow raw = batch.row("raw", row);
        const auto* words = reinterpret_cast<const std::int32_t*>(raw.device);
        const bool offloaded = raw.host.size() == 8;
        const bool goes_wrong = offloaded && raw.host[4] != std::byte{0};
        gpu.add(batch.stream(), words, offloaded && !goes_wrong ? 1000 : 0, values + row, 1);
        if (offloaded) gpu.add(batch.stream(), words + 1, 0, rejections + row, 1);
      }
    };
    return {{"finish", {{"value", DType::int32}}, {"raw"}, run}};
  }
};

TEST_P(OnGpu, StagesRunInOrderAndGiveWhatTheirCpuVersionsGive) {
  Staged dataset;
  dataset.stages = {adding(*kernels_, "x", "x", 5), adding(*kernels_, "x", "y", 10)};
  dataset.stages[1].consumes = {"draw"};
  const auto expected = contents_of(DataLoader(dataset, {.batch_size = 8}).epoch(0));
  for (const int workers : {0, 2}) {
    DataLoader loader(dataset, {.batch_size = 8, .num_workers = workers, .device = "cuda"});
    EXPECT_TRUE(contents_of(loader.epoch(0)) == expected);
    const Batch batch = loader.epoch(1).next().value_or(Batch{});
    EXPECT_EQ(values_of<std::int32_t>(batch["x"])[5], 1006);
    EXPECT_EQ(values_of<std::int32_t>(batch["y"])[5], 1016);
    EXPECT_FALSE(batch.contains("draw"));
    EXPECT_THAT(loader.schema(), SizeIs(3));
  }
}

TEST_P(OnGpu, AStageGetsScratchUploadsAndReproducibleDraws) {
  Staged dataset;
  const auto run = [&](StageBatch& batch) {
    std::vector<std::int32_t> draws;
    draws.reserve(batch.size());
    for (std::size_t row = 0; row < batch.size(); ++row) {
      draws.push_back(static_cast<std::int32_t>(batch.rng(row).below(1 << 30)));
    }
    const auto* uploaded =
        static_cast<std::int32_t*>(batch.upload(std::as_bytes(std::span(draws))));
    auto* scratch = static_cast<std::int32_t*>(batch.scratch(batch.size() * 4));
    kernels_->add(batch.stream(), uploaded, 1, scratch, batch.size());
    kernels_->sleep(batch.stream(), Ms(2));
    kernels_->add(batch.stream(), scratch, -1, batch.output("noise").data<std::int32_t>(),
                  batch.size());
  };
  dataset.stages = {{"noise", {{"noise", DType::int32}}, {}, run}};
  const auto noise_with = [&](std::size_t batch_size) {
    DataLoader loader(dataset, {.batch_size = batch_size, .num_workers = 2, .device = "cuda"});
    std::vector<std::int32_t> all;
    for (const Batch& batch : loader.epoch(0)) {
      for (const std::int32_t value : values_of<std::int32_t>(batch["noise"])) all.push_back(value);
    }
    return all;
  };
  std::vector<std::int32_t> noise = noise_with(7);
  EXPECT_EQ(noise, noise_with(100));
  std::sort(noise.begin(), noise.end());
  EXPECT_EQ(std::unique(noise.begin(), noise.end()) - noise.begin(), 100);
}

TEST_P(OnGpu, RejectedRowsAreRedoneByTheWorkersBeforeDelivery) {
  const CapturedLog log;
  for (const auto& [workers, prefetch] : {std::pair{0, 3U}, {2, 1U}, {2, 3U}}) {
    LoaderOptions options{.batch_size = 4,
                          .num_workers = workers,
                          .prefetch_batches = prefetch,
                          .device = "cuda",
                          .decode = Decode::gpu,
                          .on_error = OnError::skip};
    DataLoader loader(Offloading{kernels_.get()}, options);
    std::vector<std::string> contents;
    for (const Batch& batch : loader.epoch(0)) {
      EXPECT_THAT(values_of<std::int32_t>(batch["value"]),
                  ::testing::ElementsAreArray(batch.indices().data(), batch.size()));
      contents.push_back(contents_of(batch));
    }
    EXPECT_GE(loader.stats().rejected_samples, 6);
    EXPECT_EQ(loader.stats().skipped_samples, 1);
    options.decode = Decode::cpu;
    DataLoader on_cpu(Offloading{kernels_.get()}, options);
    EXPECT_EQ(contents_of(on_cpu.epoch(0)), contents);
    EXPECT_EQ(on_cpu.stats().offloaded_samples + on_cpu.stats().rejected_samples, 0);
  }
}

TEST_P(OnGpu, ARejectedRowThatTheCpuCannotLoadIsAnErrorInItsTurn) {
  DataLoader loader(Offloading{kernels_.get()},
                    {.batch_size = 4, .num_workers = 2, .device = "cuda"});
  Epoch epoch = loader.epoch(0);
  for (int batch = 0; batch < 5; ++batch) EXPECT_TRUE(epoch.next());
  EXPECT_EQ(error_of<SampleError>([&] { epoch.next(); }), "sample 21: damaged");
}

TEST_P(OnGpu, AStagesExceptionReachesTheConsumer) {
  Staged dataset;
  dataset.stages = {{.name = "broken", .run = [](StageBatch& batch) { batch.input("nothing"); }}};
  DataLoader loader(dataset, {.num_workers = 1, .device = "cuda"});
  EXPECT_THAT(error_of([&] { loader.epoch(0).next(); }), says("no field \"nothing\""));
  EXPECT_THAT(error_of([&] { DataLoader(dataset, {}); }), says("\"broken\"", "run_on_cpu"));
}

}  // namespace
}  // namespace pinfeed::test
