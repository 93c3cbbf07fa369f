// Built by tests/python/libtorch, which has libtorch.

#include <pinfeed/torch.hpp>

#include <torch/torch.h>

#include <cstdio>

namespace {

struct Squares : torch::data::Dataset<Squares> {
  std::optional<std::size_t> size() const override { return 3; }
  torch::data::Example<> get(std::size_t index) override {
    const torch::Tensor number = torch::tensor(static_cast<std::int64_t>(index));
    return {number, number * number};
  }
};

}  // namespace

int main() try {
  pinfeed::DataLoader loader(pinfeed::from_torch(Squares{}), {3});
  const std::optional<pinfeed::Batch> batch = loader.epoch(0).next();
  return batch && pinfeed::to_torch((*batch)["target"]).sum().item<int>() == 5 ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
