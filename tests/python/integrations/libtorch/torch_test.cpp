#include <pinfeed/torch.hpp>

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <gtest/gtest.h>
#include <torch/torch.h>

#include <string>
#include <vector>

namespace {

namespace pf = pinfeed;
namespace transforms = torch::data::transforms;

struct Ramps : torch::data::Dataset<Ramps> {
  std::optional<std::size_t> size() const override { return 24; }
  torch::data::Example<> get(std::size_t index) override {
    const auto number = static_cast<std::int64_t>(index);
    // Transposed, so that it is not contiguous.
    torch::Tensor data = torch::arange(60'000.0).view({3, 200, 100}).transpose(1, 2) + number;
    if (is_noisy) data += torch::rand({});
    return {index == odd_one ? data[0] : data, torch::tensor(number)};
  }

  bool is_noisy = false;
  std::size_t odd_one = SIZE_MAX;
};

std::vector<torch::Tensor> data_of(pf::DataLoader loader) {
  std::vector<torch::Tensor> batches;
  for (const pf::Batch& batch : loader.epoch(0)) batches.push_back(pf::to_torch(batch["data"]));
  return batches;
}

TEST(ToTorch, SharesTheFieldsMemoryAndOutlivesTheLoader) {
  torch::Tensor kept;
  {
    pf::DataLoader loader(pf::from_torch(Ramps{}), {.num_workers = 2});
    for (const pf::Batch& batch : loader.epoch(0)) {
      const torch::Tensor data = pf::to_torch(batch["data"]);
      EXPECT_EQ(data.data_ptr(), batch["data"].raw_data());
      if (batch.indices()[0] == 5) kept = data[0];
    }
  }
  EXPECT_TRUE(kept.equal(Ramps{}.get(5).data));
}

TEST(ToTorch, MapsEveryDtypeToOneOfTheSameNameAndSize) {
  for (int number = 0; number <= static_cast<int>(pf::DType::complex128); ++number) {
    const auto dtype = static_cast<pf::DType>(number);
    EXPECT_EQ(c10::getDtypeNames(pf::detail::torch_dtype(dtype)).first, pf::name_of(dtype));
    EXPECT_EQ(c10::elementSize(pf::detail::torch_dtype(dtype)), pf::size_of(dtype));
  }
}

TEST(FromTorch, GivesTheBatchesOfLibtorchsLoader) {
  const auto source = Ramps{}.map(transforms::Normalize<>(0.5, 2)).map(transforms::Stack<>());
  // OpenMP's threads exist before the fork.
  EXPECT_EQ(torch::ones({4000, 4000}).sum().item<float>(), 16e6F);
  const auto theirs =
      torch::data::make_data_loader<torch::data::samplers::SequentialSampler>(source, 5);
  pf::DataLoader ours(pf::from_torch(source), {.batch_size = 5, .num_workers = 2});
  pf::Epoch epoch = ours.epoch(0);
  for (const torch::data::Example<>& expected : *theirs) {
    const pf::Batch batch = epoch.next().value_or(pf::Batch{});
    EXPECT_TRUE(pf::to_torch(batch["data"]).equal(expected.data));
    EXPECT_TRUE(pf::to_torch(batch["target"]).equal(expected.target));
  }
  EXPECT_FALSE(epoch.next());
}

TEST(FromTorch, DrawsDifferBetweenSamplesButNotWithTheWorkers) {
  Ramps noisy;
  noisy.is_noisy = true;
  const auto corners = [&](int workers) {
    const pf::LoaderOptions options{.batch_size = 4, .num_workers = workers};
    return torch::cat(data_of(pf::DataLoader(pf::from_torch(noisy), options)))
        .flatten(1)
        .select(1, 0);
  };
  const torch::Tensor alone = corners(0);
  EXPECT_TRUE(alone.equal(corners(3)));
  EXPECT_GT(alone.frac().std().item<float>(), 0.1F);
}

TEST(FromTorch, NamesASampleOfAnotherShape) {
  Ramps uneven;
  uneven.odd_one = 7;
  try {
    data_of(pf::DataLoader(pf::from_torch(uneven), {.num_workers = 1}));
    FAIL();
  } catch (const pf::SampleError& error) {
    const std::string text = error.what();
    EXPECT_NE(text.find("sample 7"), std::string::npos) << text;
    EXPECT_NE(text.find("Float[100, 200], but that of sample 0 is Float[3, 100, 200]"),
              std::string::npos);
  }
}

TEST(ToTorchGpu, ABatchIsNotReusedWhileAnyStreamIsBehind) {
  if (!torch::cuda::is_available()) GTEST_SKIP() << "needs a GPU";
  const torch::Device gpu("cuda:0");
  const torch::Tensor large = torch::ones({8192, 8192}, gpu);
  const c10::impl::VirtualGuardImpl cuda(c10::kCUDA);
  const c10::Stream side = cuda.getStreamFromGlobalPool(gpu);
  for (const bool converts_on_side : {true, false}) {
    for (const char* device : {"cuda:0", "cpu"}) {
      pf::DataLoader loader(pf::from_torch(Ramps{}),
                            {.num_workers = 2, .pin_memory = true, .device = device});
      torch::cuda::synchronize();
      std::vector<torch::Tensor> smallest;
      for (const pf::Batch& batch : loader.epoch(0)) {
        const c10::StreamGuard converting(converts_on_side ? side : cuda.getStream(gpu));
        const torch::Tensor data = pf::to_torch(batch["data"]);
        EXPECT_TRUE(data.is_cuda() || data.is_pinned());
        c10::Event ready(c10::kCUDA);
        ready.record(cuda.getStream(gpu));
        ready.block(side);
        if (data.is_cuda()) data.record_stream(side);
        const c10::StreamGuard using_it(side);
        const torch::Tensor delay = large.matmul(large);
        smallest.push_back(data.to(gpu, /*non_blocking=*/true).min());
      }
      torch::cuda::synchronize();
      EXPECT_TRUE(torch::stack(smallest).cpu().equal(torch::arange(24.0))) << device;
    }
  }
}

}  // namespace
