#include <algorithm>
#include <cmath>
#include <numeric>

#include <pinfeed/combine.hpp>

#include <pinfeed/detail/dataset_wrapper.hpp>
#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/permutation.hpp>
#include "messages.hpp"

namespace pinfeed {
namespace {

class Selection : public sources::DatasetWrapper {
 public:
  /// `key` tells this choice of samples from others.
  Selection(AnyDataset dataset, std::size_t size, std::uint64_t key,
            std::function<std::size_t(std::size_t)> inner_index)
      : DatasetWrapper(std::move(dataset)),
        size_(size),
        key_(key),
        inner_index_(std::move(inner_index)) {}

  std::size_t size() const { return size_; }
  void prepare(LoaderInfo loader) {
    loader.is_subset = true;
    DatasetWrapper::prepare(loader);
  }
  void get(std::size_t index, Sample& out) const { DatasetWrapper::get(inner(index), out); }
  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    std::vector<std::size_t> mapped(indices.size());
    for (std::size_t i = 0; i < indices.size(); ++i) mapped[i] = inner(indices[i]);
    DatasetWrapper::get_batch(mapped, out);
  }
  void will_need(std::size_t index) const { DatasetWrapper::will_need(inner(index)); }
  void locate(std::size_t index, ByteRanges& ranges) const {
    DatasetWrapper::locate(inner(index), ranges);
  }
  std::string describe(std::size_t index) const { return DatasetWrapper::describe(inner(index)); }
  std::uint64_t fingerprint() const {
    return detail::Fingerprint().add(DatasetWrapper::fingerprint()).add(key_).value();
  }

 private:
  std::size_t inner(std::size_t index) const {
    sources::check_index(index, size_);
    return inner_index_(index);
  }

  std::size_t size_;
  std::uint64_t key_;
  std::function<std::size_t(std::size_t)> inner_index_;
};

}  // namespace

AnyDataset subset(AnyDataset dataset, std::vector<std::size_t> indices) {
  if (!indices.empty()) sources::check_index(std::ranges::max(indices), dataset.size());
  const auto shared = std::make_shared<const std::vector<std::size_t>>(std::move(indices));
  return Selection(std::move(dataset), shared->size(), detail::Fingerprint().add(*shared).value(),
                   [shared](std::size_t index) { return (*shared)[index]; });
}

std::vector<AnyDataset> random_split(const AnyDataset& dataset,
                                     const std::vector<double>& fractions, std::uint64_t seed) {
  const double total = std::accumulate(fractions.begin(), fractions.end(), 0.0);
  if (!(std::abs(total - 1) < 1e-6) || std::ranges::min(fractions) < 0) {
    sources::fail("the fractions of a split must be 0 or more and sum to 1. These {} sum to {}.",
                  fractions.size(), total);
  }
  // Its own key, so that a split is unrelated to the shuffle of a loader with the same seed.
  const Rng rng = Rng(seed).fork(detail::Fingerprint().add("random_split").value());
  const std::size_t size = dataset.size();
  const auto order = std::make_shared<const detail::Permutation>(size, rng);

  std::vector<AnyDataset> parts;
  double dealt = 0;
  std::size_t first = 0;
  for (const double fraction : fractions) {
    dealt += fraction;
    const auto end =
        static_cast<std::size_t>(std::round(dealt / total * static_cast<double>(size)));
    parts.emplace_back(Selection(
        dataset, end - first, detail::Fingerprint().add(seed).add(size).add(first).add(end).value(),
        [order, first](std::size_t index) { return (*order)(first + index); }));
    first = end;
  }
  return parts;
}

}  // namespace pinfeed
