#include <hwy/targets.h>

#include <bit>
#include <cmath>

#include <pinfeed/detail/dataset_wrapper.hpp>

#include "datasets/mixing/mix_args.hpp"
#include "on_a_device.hpp"

// tests/python/vision/test_mixing.py holds the CPU's results to torchvision and timm.

namespace pinfeed::vision::test {
namespace {

using detail::MixArgs;
using detail::MixDraws;
using detail::MixKind;

Mixing both_kinds(Pairing pairing = Pairing::torchvision) {
  return {.mixup_alpha = 0.8,
          .cutmix_alpha = 1,
          .classes = 300,
          .label_smoothing = 0.1,
          .probability = 0.9,
          .pairing = pairing};
}

/// Eleven photos, each of a class of its own.
FileList photos_to_mix(const TempFolder& folder) {
  Paths paths;
  std::vector<std::int64_t> labels;
  for (int i = 0; i < 11; ++i) {
    paths.push_back(folder.path() / (std::to_string(i) + ".jpg"));
    write_jpeg(paths.back(), textured_image(40 + i, 48, i));
    labels.push_back(std::int64_t{29} * i);
  }
  return FileList::from_paths(paths, labels);
}

std::string mixed_bytes(const Batch& batch) {
  return bytes_of(batch["image"]) + bytes_of(batch["label"]);
}

std::vector<std::string> mixed_epochs(const AnyDataset& dataset, LoaderOptions options) {
  options.batch_size = 3;
  DataLoader loader(dataset, options);
  std::vector<std::string> batches;
  for (int epoch = 0; epoch < 3; ++epoch) {
    for (const Batch& batch : loader.epoch(epoch)) batches.push_back(mixed_bytes(batch));
  }
  return batches;
}

TEST(Mixing, DrawsTheSameInEveryRelease) {
  // From Python's own arithmetic on the generator's output.
  const std::vector<MixDraws> golden{
      {MixKind::mixup, 0.0610363893F, 0, 0},     {MixKind::mixup, 0.227058828F, 0, 0},
      {MixKind::cutmix, 0.857638776F, 213, 130}, {MixKind::mixup, 0.751765311F, 0, 0},
      {MixKind::mixup, 0.856263876F, 0, 0},      {MixKind::none, 1, 0, 0},
      {MixKind::mixup, 0.161440521F, 0, 0},      {MixKind::mixup, 0.967654645F, 0, 0},
  };
  for (std::size_t seed = 0; seed < golden.size(); ++seed) {
    const MixDraws draws = detail::draw_mix(both_kinds(), {160, 224}, Rng(seed));
    EXPECT_EQ(draws.kind, golden[seed].kind);
    EXPECT_EQ(draws.lambda, golden[seed].lambda);
    EXPECT_EQ(draws.centre_x, golden[seed].centre_x);
    EXPECT_EQ(draws.centre_y, golden[seed].centre_y);
  }
}

TEST(Mixing, DrawsAShareFromZeroToOneForTheMostExtremeAlphas) {
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const float sharp = detail::draw_mix({.mixup_alpha = 1e-320}, 8, Rng(seed)).lambda;
    EXPECT_TRUE(sharp == 0 || sharp == 1) << sharp;
    EXPECT_NEAR(detail::draw_mix({.mixup_alpha = 1e6}, 8, Rng(seed)).lambda, 0.5, 0.002);
  }
}

/// The images and then the labels that `run` makes of the job.
template <class Run>
std::vector<float> outputs_of(MixArgs job, const Run& run) {
  const std::size_t elements = std::size_t{job.rows} * job.row_elements;
  std::vector<float> memory(elements + std::size_t{job.rows} * job.classes, -1);
  job.mixed_images = memory.data();
  job.soft_labels = memory.data() + elements;
  run(job);
  return memory;
}

void run_mix_kernel_here(const MixArgs& job) {
  detail::with_mix_kernel(job, [&]<class Kernel>(Kernel) {
    for (std::uint32_t thread = 0; thread < Kernel::grid(job) * Kernel::kThreads; ++thread) {
      Kernel::run(job, thread / Kernel::kThreads, thread % Kernel::kThreads);
    }
  });
}

TEST(Mixing, GivesTheKernelsBitsWithAndWithoutVectorInstructions) {
  // Floats of every size, many of them halfway between two narrower ones.
  std::vector<float> images(std::size_t{3} * 3 * 20 * 40);
  Rng rng(1);
  for (float& value : images) {
    const std::uint32_t kept = ~0U << rng.below(18);
    value = std::bit_cast<float>(static_cast<std::uint32_t>(rng()) & kept);
    if (std::isnan(value)) value = NAN;
  }
  const std::array<std::int64_t, 3> labels{0, 299, 256};
  for (int turn = 0; turn < 3 * 3 * 3 * 2; ++turn) {
    const std::uint32_t width = std::array{40, 36, 37}[turn % 3];
    const MixArgs job{
        .images = images.data(),
        .labels = labels.data(),
        .dtype = std::array{DType::float32, DType::float16, DType::bfloat16}[turn / 3 % 3],
        .pairing = static_cast<Pairing>(turn / 27),
        .kind = static_cast<MixKind>(turn / 9 % 3),
        .rows = 3,
        .row_elements = 3 * 20 * width,
        .line_elements = width,
        .height = 20,
        .classes = 300,
        .box_lines = {2, 11},
        .box_elements = {5, 34},
        .own_share = 0.3F,
        .partner_share = 0.7F};
    const std::vector<float> kernel = outputs_of(job, run_mix_kernel_here);
    for (const std::int64_t targets : std::array<std::int64_t, 2>{HWY_STATIC_TARGET, 0}) {
      hwy::SetSupportedTargetsForTest(targets);
      const std::vector<float> cpu = outputs_of(job, detail::mix_on_cpu);
      EXPECT_TRUE(
          std::ranges::equal(std::as_bytes(std::span(cpu)), std::as_bytes(std::span(kernel))))
          << "turn " << turn << ", targets " << targets;
    }
  }
}

TEST(Mixing, ResumesWithTheSameBatches) {
  const TempFolder folder;
  const AnyDataset mixed = with_mixing(
      ImageFolder(photos_to_mix(folder), train_transform(16, DType::bfloat16)), both_kinds());
  LoaderOptions options{
      .batch_size = 2, .shuffle = true, .num_workers = 2, .rank = 1, .world_size = 2};
  DataLoader first(mixed, options);
  auto epoch = first.epoch(4);
  epoch.next();
  const std::string state = first.state();
  std::vector<std::string> expected;
  while (const auto batch = epoch.next()) expected.push_back(mixed_bytes(*batch));

  options.num_workers = 0;
  DataLoader second(mixed, options);
  second.load_state(state);
  std::vector<std::string> resumed;
  for (const Batch& batch : second.epoch(4)) resumed.push_back(mixed_bytes(batch));
  EXPECT_EQ(resumed.size(), 2U);
  EXPECT_TRUE(resumed == expected);
}

TEST(Mixing, RefusesOptionsThatCannotWork) {
  const TempFolder folder;
  const ImageFolder photos(photos_to_mix(folder), train_transform(8));
  const auto refusal = [&](const Mixing& mixing) {
    return error_of<Error>([&] { with_mixing(photos, mixing); });
  };
  EXPECT_THAT(refusal({.classes = 2}), says("mixup_alpha and cutmix_alpha are both 0"));
  EXPECT_THAT(refusal({.mixup_alpha = -1, .classes = 2}), says("mixup_alpha is -1"));
  EXPECT_THAT(refusal({.cutmix_alpha = NAN, .classes = 2}), says("cutmix_alpha is nan"));
  EXPECT_THAT(refusal({.mixup_alpha = 1}), says("classes is 0"));
  EXPECT_THAT(refusal({.mixup_alpha = 1, .classes = 2, .label_smoothing = 2}),
              says("label_smoothing is 2"));
}

TEST(Mixing, RefusesFieldsThatCannotBeMixed) {
  const TempFolder folder;
  const FileList files = photos_to_mix(folder);
  const auto refusal = [](const AnyDataset& dataset) {
    return error_of<Error>([&] { DataLoader(with_mixing(dataset, both_kinds()), {}); });
  };
  const auto in = [&](DType dtype) { return ImageFolder(files, train_transform(8, dtype)); };
  Transform renamed = train_transform(8);
  renamed.field = "view";
  EXPECT_THAT(refusal(in(DType::uint8)), says("\"image\" is uint8"));
  EXPECT_THAT(refusal(ImageFolder(files, renamed)), says("no field \"image\"", "image_field"));
  EXPECT_THAT(refusal(ImageFolder(FileList::scan_flat(folder.path()), train_transform(8))),
              says("no field \"label\"", "label_field"));
  EXPECT_THAT(refusal(concatenate({in(DType::float16), in(DType::bfloat16)})),
              says("differ in dtype"));
  EXPECT_THAT(refusal(with_mixing(in(DType::float32), both_kinds())), says("must be one int64"));
}

TEST(Mixing, NamesTheSampleWhoseLabelIsNoClass) {
  const TempFolder folder;
  DataLoader loader(with_mixing(ImageFolder(photos_to_mix(folder), train_transform(8)),
                                {.mixup_alpha = 1, .classes = 290}),
                    {.batch_size = 11, .num_workers = 0});
  EXPECT_THAT(error_of<SampleError>([&] { loader.epoch(0).next(); }),
              says("10.jpg", "label is 290", "0 to 289"));
}

class MixingOnADevice : public OnADevice {};

/// On a simulated GPU, the last stage runs its CPU code.
struct MixedOnAnyGpu : sources::DatasetWrapper {
  using DatasetWrapper::DatasetWrapper;
  std::vector<DeviceStage> device_stages() const {
    std::vector<DeviceStage> stages = DatasetWrapper::device_stages();
    stages.back().run = [mix = stages.back()](StageBatch& batch) {
      pinfeed::detail::Driver& driver = pinfeed::detail::gpu(batch.device())->driver();
      if (!driver.is_simulated()) return mix.run(batch);
      driver.synchronize(batch.stream());
      mix.run_on_cpu(batch);
    };
    return stages;
  }
};

TEST_P(MixingOnADevice, IsAsOnTheCpu) {
  const FileList files = photos_to_mix(folder_);
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
    // One size for each width of the kernel.
    for (const int size : {32, 20, 19}) {
      for (const bool is_timm : {false, true}) {
        const Transform view = train_transform(size, dtype, is_timm ? Layout::nhwc : Layout::nchw);
        const AnyDataset mixed = with_mixing(
            ImageFolder(files, view), both_kinds(is_timm ? Pairing::timm : Pairing::torchvision));
        EXPECT_TRUE(mixed_epochs(MixedOnAnyGpu{mixed}, on_gpu()) ==
                    mixed_epochs(mixed, {.num_workers = 0}))
            << name_of(dtype) << ", size " << size << ", timm " << is_timm;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Gpu, MixingOnADevice,
                         testing::Values(DeviceRoute{false, Decode::cpu},
                                         DeviceRoute{false, Decode::gpu}),
                         name_of_route);
INSTANTIATE_TEST_SUITE_P(Simulated, MixingOnADevice,
                         testing::Values(DeviceRoute{true, Decode::gpu}), name_of_route);

}  // namespace
}  // namespace pinfeed::vision::test
