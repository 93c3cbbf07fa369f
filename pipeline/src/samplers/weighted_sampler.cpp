#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include <pinfeed/sampler.hpp>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/messages.hpp>

namespace pinfeed {
namespace {

/// The logarithm by basic arithmetic alone, since std::log differs between machines in its last
/// bit. `x` is positive.
double portable_log(double x) {
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int odd = 17; odd > 0; odd -= 2) series = series * (ratio * ratio) + 1.0 / odd;
  return 2 * ratio * series + exponent * std::numbers::ln2;
}

/// In (0, 1).
double open_unit(std::uint64_t bits) { return (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52; }

/// Walker's alias method: a draw picks a column, and then it or its alias.
class AliasTable {
 public:
  explicit AliasTable(const std::vector<double>& weights) : columns_(weights.size()) {
    const auto heaviest = std::ranges::max_element(weights);
    double total = 0;
    for (const double weight : weights) total += weight / *heaviest;
    std::vector<std::size_t> light;
    std::vector<std::size_t> heavy;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      // Rounding may leave a column without a partner. One of no weight must still not be drawn.
      columns_[i] = {weights[i] / *heaviest / total * static_cast<double>(weights.size()),
                     weights[i] > 0 ? i : static_cast<std::size_t>(heaviest - weights.begin())};
      (columns_[i].share < 1 ? light : heavy).push_back(i);
    }
    while (!light.empty() && !heavy.empty()) {
      Column& filled = columns_[light.back()];
      Column& donor = columns_[heavy.back()];
      light.pop_back();
      filled.alias = heavy.back();
      donor.share = (donor.share + filled.share) - 1;
      if (donor.share < 1) {
        light.push_back(heavy.back());
        heavy.pop_back();
      }
    }
  }

  std::size_t draw(Rng rng) const {
    const std::size_t index = rng.below(columns_.size());
    return open_unit(rng()) < columns_[index].share ? index : columns_[index].alias;
  }

 private:
  struct Column {
    double share = 0;
    std::size_t alias = 0;
  };
  std::vector<Column> columns_;
};

class WeightedSampler : public Sampler {
 public:
  WeightedSampler(const std::vector<double>& weights, std::size_t count, std::string_view kind)
      : weight_count_(weights.size()), count_(count) {
    detail::Fingerprint hash;
    for (const double weight : weights) hash.add(std::bit_cast<std::uint64_t>(weight));
    name_ = fmt::format("weighted ({} draws {} replacement, weights {:016x})", count, kind,
                        hash.value());
  }

  Order order(const EpochInfo& epoch) final {
    if (epoch.dataset_size != weight_count_) {
      detail::fail(
          "the sampler has {} weights, and the data set {} samples.\n"
          "  Give one weight for each sample, not one for each class.",
          weight_count_, epoch.dataset_size);
    }
    return draw(count_, epoch.rng);
  }
  std::string name() const final { return name_; }
  bool is_stateless() const final { return true; }

 private:
  virtual Order draw(std::size_t count, Rng rng) const = 0;

  std::size_t weight_count_;
  std::size_t count_;
  std::string name_;
};

class ReplacingSampler final : public WeightedSampler {
 public:
  ReplacingSampler(const std::vector<double>& weights, std::size_t count)
      : WeightedSampler(weights, count, "with"), table_(std::make_shared<AliasTable>(weights)) {}

 private:
  Order draw(std::size_t count, Rng rng) const override {
    return {count, [table = table_, rng](std::size_t position) {
              return table->draw(rng.fork(position));
            }};
  }

  std::shared_ptr<const AliasTable> table_;
};

/// Each sample waits for an exponential time, at the rate of its weight, and the first to arrive
/// are taken (Efraimidis and Spirakis). Times are compared by their logarithms, which cannot
/// overflow.
class ExhaustingSampler final : public WeightedSampler {
 public:
  ExhaustingSampler(std::vector<double> weights, std::size_t count)
      : WeightedSampler(weights, count, "without"), weights_(std::move(weights)) {}

 private:
  Order draw(std::size_t count, Rng rng) const override {
    std::vector<std::pair<double, std::size_t>> arrivals;
    arrivals.reserve(weights_.size());
    for (std::size_t i = 0; i < weights_.size(); ++i) {
      if (weights_[i] == 0) continue;
      const double wait = -portable_log(open_unit(rng()));
      arrivals.emplace_back(portable_log(wait) - portable_log(weights_[i]), i);
    }
    const auto last = arrivals.begin() + static_cast<std::ptrdiff_t>(count);
    std::nth_element(arrivals.begin(), last, arrivals.end());
    std::sort(arrivals.begin(), last);
    const auto indices = std::make_shared<std::vector<std::size_t>>(count);
    for (std::size_t i = 0; i < count; ++i) (*indices)[i] = arrivals[i].second;
    return {count, [indices](std::size_t position) { return (*indices)[position]; }};
  }

  std::vector<double> weights_;
};

}  // namespace

std::shared_ptr<Sampler> weighted_sampler(std::vector<double> weights, std::size_t count,
                                          bool replacement) {
  std::size_t positive = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (!std::isfinite(weights[i]) || weights[i] < 0) {
      detail::fail("weight {} is {}. A weight must be finite, and 0 or more.", i, weights[i]);
    }
    if (weights[i] > 0) ++positive;
  }
  if (positive == 0) detail::fail("none of the {} weights is above 0.", weights.size());
  if (count == 0) count = weights.size();
  if (replacement) return std::make_shared<ReplacingSampler>(weights, count);
  if (count > positive) {
    detail::fail(
        "{} samples cannot be drawn without replacement from {} with a weight above 0.\n"
        "  Lower count.",
        count, positive);
  }
  return std::make_shared<ExhaustingSampler>(std::move(weights), count);
}

}  // namespace pinfeed
