#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "sources/fixtures.hpp"

namespace pinfeed::test {
namespace {

using Indices = std::vector<std::size_t>;

/// The first `most` indices of an epoch.
Indices drawn(const std::shared_ptr<Sampler>& sampler, std::size_t size, std::uint64_t seed,
              std::size_t batch_size = 1, std::size_t most = SIZE_MAX) {
  const Order order = sampler->order({size, 0, Rng(seed), batch_size});
  Indices indices(std::min(order.size, most));
  for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = order.index_at(i);
  return indices;
}

bool has_each_once(const Indices& indices, std::size_t size) {
  std::vector<bool> seen(size);
  for (const std::size_t index : indices) seen.at(index) = true;
  return indices.size() == size && std::find(seen.begin(), seen.end(), false) == seen.end();
}

/// Pearson's statistic in standard deviations from its mean. No shares are equal shares.
double misfit(const std::vector<double>& counts, std::vector<double> shares = {}) {
  if (shares.empty()) shares.assign(counts.size(), 1);
  const double scale = std::accumulate(counts.begin(), counts.end(), 0.0) /
                       std::accumulate(shares.begin(), shares.end(), 0.0);
  double sum = 0;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    sum += std::pow(counts[i] - shares[i] * scale, 2) / (shares[i] * scale);
  }
  const auto freedom = static_cast<double>(counts.size() - 1);
  return std::abs(sum - freedom) / std::sqrt(2 * freedom);
}

constexpr double kChance = 4.5;

// Saved states rely on the values in these two tests: they must never change.
TEST(Rng, GivesItsPinnedValues) {
  Rng rng(42);
  EXPECT_EQ(rng.fork(7)(), 0xe63dcec868a49954);
  EXPECT_EQ((Indices{rng(), rng(), rng()}),
            (Indices{0x57e1faba65107204, 0xf4abd143feb24055, 0x7c816738c12903b2}));
  rng = Rng(42);
  EXPECT_EQ((Indices{rng.below(1000), rng.below(1000), rng.below(1000)}), (Indices{343, 955, 486}));
  EXPECT_EQ(Rng(42).uniform(), 5759482 * 0x1p-24F);
  EXPECT_EQ(Rng(42).uniform(0, 1), 3092098744885774 * 0x1p-53);
}

TEST(Samplers, GiveTheirPinnedOrders) {
  EXPECT_EQ(drawn(sequential_sampler(), 4, 42), (Indices{0, 1, 2, 3}));
  EXPECT_EQ(drawn(shuffled_sampler(), 10, 42), (Indices{1, 7, 2, 5, 6, 4, 0, 9, 8, 3}));
  EXPECT_EQ(drawn(shuffled_sampler(), 1281167, 42, 1, 4),
            (Indices{425318, 358614, 487695, 592208}));
  EXPECT_EQ(drawn(shuffled_sampler(), 1'000'000'000'000'000, 42, 1, 2),
            (Indices{88272524902043, 426612249758176}));
  const std::vector<double> weights{1, 2, 3, 4, 5, 6, 7, 8};
  EXPECT_EQ(drawn(weighted_sampler(weights), 8, 42), (Indices{7, 1, 4, 3, 6, 5, 6, 7}));
  EXPECT_EQ(drawn(weighted_sampler(weights, 0, false), 8, 42), (Indices{1, 7, 4, 6, 2, 5, 3, 0}));
  EXPECT_EQ(drawn(bucketed_sampler({5, 1, 9, 3, 7, 2, 8, 4, 6, 0, 5}, 3), 11, 42, 2),
            (Indices{9, 1, 0, 10, 5, 7, 3, 8, 6, 2, 4}));
}

TEST(Shuffle, GivesEachSampleOnce) {
  for (const std::size_t size : {0, 1, 2, 3, 255, 16384, 16385, 32768, 32769, 100003}) {
    EXPECT_TRUE(has_each_once(drawn(shuffled_sampler(), size, size), size)) << size;
  }
}

TEST(Shuffle, GivesEveryOrderOfAFewSamplesEquallyOften) {
  for (const auto& [size, orders] : {std::pair(2U, 2U), {3U, 6U}, {5U, 120U}}) {
    std::map<Indices, double> seen;
    for (std::uint64_t seed = 0; seed < 20'000; ++seed)
      ++seen[drawn(shuffled_sampler(), size, seed)];
    std::vector<double> counts;
    counts.reserve(orders);
    for (const auto& [order, count] : seen) counts.push_back(count);
    EXPECT_EQ(counts.size(), orders);
    EXPECT_LT(misfit(counts), kChance) << size;
  }
}

// At the smallest size without a table, where a network is weakest. Positions 1 and 128 share a
// row and a column with position 0.
TEST(Shuffle, LeavesNoTraceOfTheDistanceBetweenPositions) {
  constexpr std::size_t kSize = 16385;
  std::vector<double> firsts(kSize);
  std::map<std::size_t, std::vector<double>> gaps;
  const auto sampler = shuffled_sampler();
  for (std::uint64_t seed = 0; seed < 300'000; ++seed) {
    const Order order = sampler->order({kSize, 0, Rng(seed)});
    const std::size_t first = order.index_at(0);
    ++firsts[first];
    for (const std::size_t position : {1, 128}) {
      gaps[position].resize(kSize - 1);
      ++gaps[position][(order.index_at(position) + kSize - first) % kSize - 1];
    }
  }
  EXPECT_LT(misfit(firsts), kChance);
  for (const auto& [position, counts] : gaps) {
    EXPECT_LT(misfit(counts), kChance) << position;
    EXPECT_LT(counts[position - 1], 35) << "18 are expected";
  }
}

TEST(Shuffle, MixesEveryPartOfALargeEpoch) {
  constexpr std::size_t kSize = 400'000;
  const Indices order = drawn(shuffled_sampler(), kSize, 1);
  std::vector<double> neighbours(2500);
  std::vector<double> low_digits(2500);
  for (std::size_t i = 0; i < kSize; i += 2) {
    ++neighbours[order[i] * 50 / kSize * 50 + order[i + 1] * 50 / kSize];
    ++low_digits[order[i] % 50 * 50 + i / 2 % 50];
  }
  // Drawing without replacement makes the counts a little more even than chance.
  EXPECT_LT(misfit(neighbours), kChance + 2);
  EXPECT_LT(misfit(low_digits), kChance + 2);
}

TEST(WeightedSampler, DrawsInProportionAtAnyScaleAndNeverAWeightOfZero) {
  for (const double scale : {1.0, 1e307, 1e-300}) {
    std::vector<double> counts(5);
    const auto sampler = weighted_sampler({scale, 15 * scale, scale / 4, 9 * scale, 0}, 100'000);
    for (const std::size_t index : drawn(sampler, 5, 3)) ++counts[index];
    EXPECT_EQ(counts.back(), 0);
    counts.pop_back();
    EXPECT_LT(misfit(counts, {1, 15, 0.25, 9}), kChance) << scale;
  }
}

TEST(WeightedSampler, WithoutReplacementDrawsFromWhatIsLeft) {
  const std::vector<double> weights{1, 0, 2, 5};
  const auto sampler = weighted_sampler(weights, 2, false);
  std::map<Indices, double> seen;
  for (std::uint64_t seed = 0; seed < 20'000; ++seed) ++seen[drawn(sampler, 4, seed)];
  std::vector<double> counts;
  std::vector<double> shares;
  for (const auto& [pair, count] : seen) {
    counts.push_back(count);
    shares.push_back(weights[pair[0]] / 8 * weights[pair[1]] / (8 - weights[pair[0]]));
  }
  EXPECT_EQ(counts.size(), 6U);
  EXPECT_LT(misfit(counts, shares), kChance);
}

TEST(WeightedSampler, RefusesWeightsThatCannotWork) {
  EXPECT_THAT(error_of([] { weighted_sampler({1, -2}); }), says("weight 1 is -2"));
  EXPECT_THAT(error_of([] { weighted_sampler({NAN}); }), says("weight 0 is nan"));
  EXPECT_THAT(error_of([] { weighted_sampler({0, 0}); }), says("none of the 2"));
  EXPECT_THAT(error_of([] { weighted_sampler({1, 0}, 2, false); }), says("2 samples", "from 1"));
  EXPECT_THAT(error_of([] {
                drawn(weighted_sampler({1, 2}), 9, 0);
              }),
              says("2 weights", "9 samples"));
}

TEST(BucketedSampler, GivesEachSampleOnceWithLittlePadding) {
  Rng rng(5);
  Indices lengths(10'007);
  for (std::size_t& length : lengths) length = 1 + rng.below(500);
  const Indices order = drawn(bucketed_sampler(lengths, 50), lengths.size(), 1, 16);
  ASSERT_TRUE(has_each_once(order, lengths.size()));
  Indices longest(lengths.size() / 16 + 1);
  for (std::size_t i = 0; i < order.size(); ++i) {
    longest[i / 16] = std::max(longest[i / 16], lengths[order[i]]);
  }
  EXPECT_LT(16 * std::accumulate(longest.begin(), longest.end(), 0.0),
            1.03 * std::accumulate(lengths.begin(), lengths.end(), 0.0));
  EXPECT_FALSE(std::is_sorted(longest.begin(), longest.begin() + 50));
  EXPECT_TRUE(has_each_once(drawn(bucketed_sampler({3, 1, 2}), 3, 1, 16), 3));
}

TEST(BucketedSampler, RefusesLengthsOfAnotherDataSet) {
  EXPECT_THAT(error_of([] {
                drawn(bucketed_sampler({1, 2}), 3, 0);
              }),
              says("2 lengths", "3 samples"));
  EXPECT_THAT(error_of([] { bucketed_sampler({1}, 0); }), says("window_batches"));
}

TEST(Samplers, GiveTheSameOrderFromAnyStartingPoint) {
  Indices lengths(1003);
  std::iota(lengths.begin(), lengths.end(), 1);
  const std::vector<double> weights(lengths.begin(), lengths.end());
  for (const auto& sampler : {shuffled_sampler(), weighted_sampler(weights),
                              weighted_sampler(weights, 0, false), bucketed_sampler(lengths, 7)}) {
    const Indices forwards = drawn(sampler, 1003, 9, 8);
    const Order order = sampler->order({1003, 0, Rng(9), 8});
    for (std::size_t i = forwards.size(); i-- > 0;) ASSERT_EQ(order.index_at(i), forwards[i]);
    EXPECT_NE(drawn(sampler, 1003, 10, 8), forwards) << sampler->name();
  }
}

TEST(Samplers, AreNamedAfterWhatTheirOrderDependsOn) {
  EXPECT_EQ(weighted_sampler({1, 2})->name(), weighted_sampler({1, 2})->name());
  EXPECT_NE(weighted_sampler({1, 2})->name(), weighted_sampler({2, 1})->name());
  EXPECT_NE(weighted_sampler({1, 2})->name(), weighted_sampler({1, 2}, 0, false)->name());
  EXPECT_NE(bucketed_sampler({1, 2})->name(), bucketed_sampler({2, 1})->name());
}

}  // namespace
}  // namespace pinfeed::test
