#pragma once

#include <memory>
#include <string>
#include <utility>

#include <pinfeed/sampler.hpp>

namespace pinfeed::detail {

/// Repeats a short order, so that batches are full and an epoch's end is rare. Random draws go by
/// position, so each repeat of a sample gets others.
class LongEpochSampler final : public Sampler {
 public:
  explicit LongEpochSampler(std::shared_ptr<Sampler> inner) : inner_(std::move(inner)) {}

  Order order(const EpochInfo& epoch) override {
    constexpr std::size_t kFewBatches = 64;
    constexpr std::size_t kLongBatches = std::size_t{1} << 16;
    Order once = inner_->order(epoch);
    if (once.size == 0 || !once.index_at || once.size / epoch.global_batch_size >= kFewBatches) {
      return once;
    }
    return {kLongBatches * epoch.global_batch_size, [once = std::move(once)](std::size_t position) {
              return once.index_at(position % once.size);
            }};
  }
  std::string name() const override { return inner_->name(); }
  bool is_stateless() const override { return inner_->is_stateless(); }
  BlockLayout block_layout() const override { return inner_->block_layout(); }

 private:
  std::shared_ptr<Sampler> inner_;
};

}  // namespace pinfeed::detail
