#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <pinfeed/sampler.hpp>

namespace pinfeed::detail {

/// One epoch's order, which the loader's threads may all look into.
class EpochOrder {
 public:
  EpochOrder(Sampler& sampler, std::size_t dataset_size, std::uint64_t seed, std::int64_t epoch,
             std::size_t global_batch_size);
  /// An order that no sampler has made: `indices`, from the position `first` on.
  EpochOrder(std::vector<std::size_t> indices, std::size_t first, std::size_t dataset_size,
             std::uint64_t seed, std::int64_t epoch, std::size_t global_batch_size);

  bool is_given() const noexcept { return is_given_; }
  std::uint64_t seed() const noexcept { return seed_; }
  std::int64_t epoch() const noexcept { return epoch_; }
  std::size_t global_batch_size() const noexcept { return global_batch_size_; }
  /// From before the order was made.
  const std::string& sampler_state() const noexcept { return sampler_state_; }
  std::size_t size() const noexcept { return order_.size; }

  bool has_stretches() const noexcept { return !order_.stretches.empty(); }
  /// Without stretches, and past the last one, it is size().
  std::size_t end_of_stretch(std::size_t position) const;

  /// The samples at `first`, `first + stride` and so on. Positions from `end` on wrap round within
  /// the stretch that ends there.
  void look_up(std::size_t first, std::size_t stride, std::span<std::int64_t> indices,
               std::size_t end = SIZE_MAX) const;
  /// Who stands in at `position` on the `attempt`th try. It comes from this order, so a sampler
  /// that picks the training samples never lets another one in.
  std::int64_t substitute(std::size_t position, std::size_t attempt, std::size_t end) const;

 private:
  std::vector<Stretch>::const_iterator stretch_at(std::size_t position) const;
  std::size_t begin_of(std::vector<Stretch>::const_iterator stretch) const;

  std::size_t dataset_size_;
  std::uint64_t seed_;
  std::int64_t epoch_;
  std::size_t global_batch_size_;
  std::string sampler_state_;
  Order order_;
  bool is_given_ = false;
  mutable std::mutex mutex_;
};

}  // namespace pinfeed::detail
