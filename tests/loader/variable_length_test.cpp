#include <algorithm>

#include "loader/datasets.hpp"
#include "loader/processes.hpp"

namespace pinfeed::test {
namespace {

TEST_P(EveryWorkerKind, PadsToTheLongestRowOfEachBatch) {
  DataLoader loader(Sentences{5}, GetParam().applied_to({.batch_size = 3}));
  Epoch epoch = loader.epoch(0);
  const Batch first = epoch.next().value_or(Batch{});
  EXPECT_EQ(first["tokens"].shape(), (Shape{3, 2}));
  EXPECT_THAT(values_of<std::int32_t>(first["tokens"]), ElementsAre(-1, -1, 2, -1, 3, 3));
  EXPECT_THAT(values_of<std::int64_t>(first["tokens_lengths"]), ElementsAre(0, 1, 2));
  EXPECT_THAT(values_of<std::int32_t>(epoch.next().value_or(Batch{})["tokens"]),
              ElementsAre(4, 4, 4, -1, 5, 5, 5, 5));
}

TEST_P(EveryWorkerKind, PacksRowsWithTheirOffsets) {
  DataLoader loader(Sentences{.count = 4, .collate = Collate::pack},
                    GetParam().applied_to({.batch_size = 4}));
  const Batch batch = loader.epoch(0).next().value_or(Batch{});
  EXPECT_THAT(values_of<std::int32_t>(batch["tokens"]), ElementsAre(2, 3, 3, 4, 4, 4));
  EXPECT_THAT(values_of<std::int64_t>(batch["tokens_offsets"]), ElementsAre(0, 0, 1, 3, 6));
}

TEST(VariableLength, PadsRowsOfSeveralDimensionsInTheirDtype) {
  struct Boxes {
    std::size_t size() const { return 2; }
    Schema schema() const { return {{"boxes", DType::float16, {variable, 2}, Collate::pad, 0.5}}; }
    void get(std::size_t index, Sample& out) const {
      out.field<float16>("boxes", index + 1)[0] = float16(3);
      out.field<float16>("boxes")[1] = float16(4);
    }
  };
  const Batch batch =
      DataLoader(Boxes{}, {.batch_size = 2, .num_workers = 1}).epoch(0).next().value_or(Batch{});
  EXPECT_EQ(batch["boxes"].shape(), (Shape{2, 2, 2}));
  EXPECT_THAT(values_of<float16>(batch["boxes"]), ElementsAre(3, 4, 0.5, 0.5, 3, 4, 0, 0));
}

TEST_P(EveryWorkerKind, TheRingFollowsWhatIsInFlightAndNotTheLargestSample) {
  constexpr std::size_t kHuge = 4'000'000;
  const auto length = [](std::size_t index) { return index == 77 ? kHuge : 500 + index; };
  DataLoader loader(Sentences{501, length, Collate::pack},
                    GetParam().applied_to({.batch_size = 16, .shuffle = true}));
  std::vector<std::size_t> ring_bytes;
  for (int epoch = 0; epoch < 30; ++epoch) {
    for (const Batch& batch : loader.epoch(epoch)) {
      ring_bytes.push_back(loader.stats().ring_bytes);
      const auto offsets = batch["tokens_offsets"].host<std::int64_t>();
      const std::int32_t* tokens = batch["tokens"].data<std::int32_t>();
      for (std::size_t row = 0; row < batch.size(); ++row) {
        const std::int64_t index = batch.indices()[row];
        ASSERT_EQ(offsets[row + 1] - offsets[row], length(static_cast<std::size_t>(index)));
        ASSERT_EQ(tokens[offsets[row]], index + 1);
        ASSERT_EQ(tokens[offsets[row + 1] - 1], index + 1);
      }
    }
  }
  std::sort(ring_bytes.begin(), ring_bytes.end());
  EXPECT_LT(ring_bytes[ring_bytes.size() * 3 / 4], kHuge);
  EXPECT_LT(ring_bytes.back(), 3 * kHuge * sizeof(std::int32_t));
}

TEST(VariableLength, ASteadyEpochMapsNothingNew) {
  const auto length = [](std::size_t index) { return 20'000 + index * 7919 % 10'000; };
  DataLoader loader(Sentences{640, length}, {.batch_size = 32, .shuffle = true, .num_workers = 2});
  indices_of(loader.epoch(0));
  const auto mappings = shared_mappings();
  for (const Batch& batch : loader.epoch(1)) {
    EXPECT_EQ(batch.size(), 32);
    EXPECT_EQ(shared_mappings(), mappings);
  }
}

TEST(VariableLength, FieldsComeInTheOrderOfTheLoadersSchema) {
  struct Mixed {
    std::size_t size() const { return 1; }
    Schema schema() const {
      return {{"a", DType::int8, {variable}}, {"b"}, {"c", DType::int8, {variable}}, {"d"}};
    }
    void get(std::size_t /*index*/, Sample& /*out*/) const {}
  };
  DataLoader loader(Mixed{}, {.num_workers = 0});
  const Batch batch = loader.epoch(0).next().value_or(Batch{});
  ASSERT_THAT(loader.schema(), SizeIs(batch.fields().size()));
  for (std::size_t i = 0; i < batch.fields().size(); ++i)
    EXPECT_EQ(batch.fields()[i].name(), loader.schema()[i].name);
}

TEST(VariableLength, ALengthPastAllMemoryIsThatSamplesErrorAndCanBeSkipped) {
  const Sentences dataset{8,
                          [](std::size_t index) { return index == 3 ? std::size_t{1} << 39 : 1; }};
  const CapturedLog log;
  DataLoader loader(dataset, {.batch_size = 4, .num_workers = 1, .on_error = OnError::skip});
  EXPECT_THAT(indices_of(loader.epoch(0)), SizeIs(8));
  EXPECT_THAT(log.warnings(), ElementsAre(says("sample 3", "length 549755813888")));
}

}  // namespace
}  // namespace pinfeed::test
