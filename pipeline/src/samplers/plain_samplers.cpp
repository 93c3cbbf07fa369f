#include <pinfeed/sampler.hpp>

#include <pinfeed/detail/permutation.hpp>

namespace pinfeed {
namespace {

class SequentialSampler final : public Sampler {
 public:
  Order order(const EpochInfo& epoch) override {
    return {epoch.dataset_size, [](std::size_t position) { return position; }};
  }
  std::string name() const override { return "sequential"; }
  bool is_stateless() const override { return true; }
};

class ShuffledSampler final : public Sampler {
 public:
  Order order(const EpochInfo& epoch) override {
    return {epoch.dataset_size, detail::Permutation(epoch.dataset_size, epoch.rng)};
  }
  std::string name() const override { return "shuffled"; }
  bool is_stateless() const override { return true; }
};

}  // namespace

std::shared_ptr<Sampler> sequential_sampler() { return std::make_shared<SequentialSampler>(); }

std::shared_ptr<Sampler> shuffled_sampler() { return std::make_shared<ShuffledSampler>(); }

}  // namespace pinfeed
