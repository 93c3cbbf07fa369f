#include "loader/on_gpu.hpp"

#include <algorithm>
#include <numeric>

#include <pinfeed/detail/simulated_gpu.hpp>

namespace pinfeed::test {
namespace {

class SimulatedKernels final : public Kernels {
 public:
  void sleep(Stream stream, Ms time) override {
    gpus_.driver().launch(stream, [=] { std::this_thread::sleep_for(time); });
  }
  void sum(Stream stream, const std::int32_t* values, std::size_t count,
           std::int64_t* total) override {
    gpus_.driver().launch(
        stream, [=] { *total = std::accumulate(values, values + count, std::int64_t{0}); });
  }
  void add(Stream stream, const std::int32_t* from, std::int32_t amount, std::int32_t* to,
           std::size_t count) override {
    gpus_.driver().launch(stream, [=] {
      std::transform(from, from + count, to, [=](std::int32_t value) { return value + amount; });
    });
  }

 private:
  detail::SimulatedGpus gpus_{{.capacity_bytes = std::size_t{8} << 30}};
};

}  // namespace

void OnGpu::SetUp() {
  kernels_ = GetParam() ? real_kernels() : std::make_unique<SimulatedKernels>();
  if (!kernels_) GTEST_SKIP() << "no GPU";
}

INSTANTIATE_TEST_SUITE_P(Loader, OnGpu, ::testing::Bool(),
                         [](const auto& real) { return real.param ? "Real" : "Simulated"; });

}  // namespace pinfeed::test
