#include <fmt/core.h>

#include <algorithm>

#include "sources/fixtures.hpp"

namespace pinfeed::test {
namespace {

struct Counting {
  std::int64_t first = 0;
  std::size_t count = 0;
  std::string field = "x";

  std::size_t size() const { return count; }
  Schema schema() const { return {{field, DType::int64, {}}}; }
  void get(std::size_t index, Sample& out) const {
    out.field<std::int64_t>(field)[0] = first + static_cast<std::int64_t>(index);
  }
};

DeviceStage arithmetic_stage(std::int64_t factor, std::int64_t addend) {
  return {.name = fmt::format("x * {} + {}", factor, addend), .run_on_cpu = [=](StageBatch& batch) {
            for (std::int64_t& x : batch.input("x").host<std::int64_t>()) x = x * factor + addend;
          }};
}

/// Has every optional member, and each leaves its mark.
struct Talkative : Counting {
  std::shared_ptr<Texts> calls = std::make_shared<Texts>();

  void prepare(const LoaderInfo& /*loader*/) { first += 100; }
  void init_worker(const WorkerInfo& /*worker*/) { first += 1000; }
  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    for (std::size_t i = 0; i < indices.size(); ++i) get(indices[i] + 10, out[i]);
  }
  void will_need(std::size_t index) const { calls->push_back(fmt::format("need {}", index)); }
  std::string describe(std::size_t index) const { return fmt::format("sample {}", index); }
  std::uint64_t fingerprint() const { return static_cast<std::uint64_t>(first); }
  std::vector<DeviceStage> device_stages() const { return {arithmetic_stage(-1, 0)}; }
};

Numbers counted(const AnyDataset& dataset) {
  return values_in<std::int64_t>(whole_batch(dataset), "x");
}

TEST(Combine, SubsetsAndConcatenationsGiveTheRightSamples) {
  const AnyDataset joined = concatenate({Counting{0, 2}, Counting{5, 0}, Counting{10, 3}});
  EXPECT_EQ(counted(joined), (Numbers{0, 1, 10, 11, 12}));
  EXPECT_EQ(counted(subset(joined, {4, 0, 4})), (Numbers{12, 0, 12}));
  EXPECT_FALSE(subset(joined, {0}).has_get_batch() || subset(joined, {0}).has_init_worker());
  EXPECT_THAT(error_of([&] { subset(joined, {5}); }), says("no sample 5", "of 5"));
  EXPECT_THAT(error_of([] { concatenate({}); }), says("no data sets"));
}

TEST(Combine, EveryOptionalMemberIsPassedOn) {
  const Talkative a{{0, 3}};
  const Talkative b{{50, 3}};
  const auto wrap = [](const Talkative& one, const Talkative& two) {
    return with_stage(subset(concatenate({one, two}), {5, 0, 3, 1}), arithmetic_stage(1, 10'000));
  };
  const AnyDataset dataset = wrap(a, b);
  dataset.will_need(0);
  EXPECT_EQ(*b.calls, Texts{"need 2"});
  EXPECT_EQ(dataset.describe(2), "sample 0");
  EXPECT_NE(dataset.fingerprint(), wrap(b, a).fingerprint());
  EXPECT_NE(subset(a, {0, 1}).fingerprint(), subset(a, {1, 0}).fingerprint());
  EXPECT_EQ(counted(dataset),
            (Numbers{10'000 - 1162, 10'000 - 1110, 10'000 - 1160, 10'000 - 1111}));
}

TEST(Combine, OnlyDataSetsWithEqualFieldsAndStagesAreConcatenated) {
  EXPECT_THAT(error_of([] {
                counted(concatenate({Counting{0, 1}, Counting{0, 1, "y"}}));
              }),
              says("0 and 1", "x int64[]", "y int64[]"));
  EXPECT_THAT(error_of([] {
                counted(concatenate({Counting{0, 1}, Talkative{{0, 1}}}));
              }),
              says("device stages", "none", "x * -1 + 0"));
}

TEST(Combine, RefusesDataSetsThatNumberTheirClassesDifferently) {
  struct Labelled : Counting {
    LabelNames names;
    LabelNames label_names() const { return names; }
  };
  const auto with = [](LabelNames names) { return Labelled{{0, 1}, std::move(names)}; };
  const Labelled both = with({{0, "cat"}, {1, "doë"}});
  const AnyDataset agreeing =
      concatenate({with({{0, "cat"}}), Counting{0, 1}, both, with({{1, "doe\u0308"}, {2, "owl"}})});
  concatenate({with({{0, "crane"}, {1, "crane"}}), with({{0, "crane"}, {1, "crane"}})});

  EXPECT_THAT(error_of([&] {
                concatenate({both, with({{0, "doë"}})});
              }),
              says("\"cat\" has the label 0 in data set 0", "\"doë\" has the label 0 in data set 1",
                   "classes"));
  const AnyDataset other = random_split(with({{7, "owl"}}), {1.0})[0];
  EXPECT_THAT(error_of([&] {
                concatenate({subset(agreeing, {0}), other});
              }),
              says("\"owl\" has the label 2", "the label 7"));
}

TEST(Combine, ASplitDealsEverySampleOnceAndFollowsItsSeed) {
  const Counting all{0, 1001};
  const std::vector<AnyDataset> parts = random_split(all, {0.7, 0.2, 0.1}, 4);
  EXPECT_EQ((std::vector{parts[0].size(), parts[1].size(), parts[2].size()}),
            (std::vector<std::size_t>{701, 200, 100}));
  Numbers dealt = counted(concatenate(parts));
  EXPECT_EQ(Numbers(dealt.begin(), dealt.begin() + 4), (Numbers{888, 682, 725, 555}))
      << "a split must never change";
  std::ranges::sort(dealt);
  EXPECT_EQ(dealt, counted(all));

  const AnyDataset other = random_split(all, {0.7, 0.2, 0.1}, 5)[2];
  EXPECT_NE(counted(other), counted(parts[2]));
  EXPECT_NE(other.fingerprint(), parts[2].fingerprint());
  EXPECT_THAT(error_of([&] { random_split(all, {80, 20}); }), says("sum to 100"));
  EXPECT_THAT(error_of([&] { random_split(all, {1.5, -0.5}); }), says("0 or more"));
}

}  // namespace
}  // namespace pinfeed::test
