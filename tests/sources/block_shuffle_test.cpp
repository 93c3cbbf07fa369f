#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "sources/fixtures.hpp"

namespace pinfeed::test {
namespace {

std::vector<std::size_t> block_order(std::size_t size, std::size_t block, std::size_t lanes,
                                     std::uint64_t seed = 42) {
  const Order order = block_shuffled_sampler(block, lanes)->order({size, 0, Rng(seed), 1});
  std::vector<std::size_t> indices(order.size);
  for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = order.index_at(i);
  return indices;
}

/// Says that it lies in one remote object, and reads nothing.
struct FarAway {
  std::shared_ptr<const storage::Object> object =
      std::make_shared<storage::Object>(storage::Object{"s3://bucket/key", std::uint64_t{1} << 40});

  std::size_t size() const { return 100'000; }
  Schema schema() const { return {{"x", DType::uint8, {}}}; }
  void get(std::size_t /*index*/, Sample& /*out*/) const {}
  void locate(std::size_t index, ByteRanges& ranges) const {
    ranges.push_back({object, index * 100'000, 99'000});
  }
  bool is_remote() const { return true; }
};

// Saved states rely on these values: they must never change.
TEST(BlockShuffle, GivesItsPinnedOrder) {
  EXPECT_THAT(block_order(14, 4, 2),
              ::testing::ElementsAre(12, 9, 13, 11, 3, 10, 0, 4, 2, 6, 1, 5, 8, 7));
  EXPECT_EQ(block_shuffled_sampler()->order({1281167, 0, Rng(42), 1}).index_at(1'000'000), 465103);
  EXPECT_EQ(block_shuffled_sampler()->name(), "block-shuffled, block_samples=16, lanes=256");
}

TEST(BlockShuffle, GivesEachSampleOnceWhateverTheSizes) {
  for (const std::size_t size : {0, 1, 7, 64, 65, 1000}) {
    std::vector<std::size_t> all(size);
    std::iota(all.begin(), all.end(), 0);
    for (const std::size_t block : {1, 3, 16, 2000}) {
      for (const std::size_t lanes : {1, 4, 7, 256}) {
        std::vector<std::size_t> indices = block_order(size, block, lanes, size + lanes);
        std::ranges::sort(indices);
        EXPECT_EQ(indices, all) << size << ' ' << block << ' ' << lanes;
      }
    }
  }
}

TEST(BlockShuffle, KeepsABlockInOneLaneUnlessALaneEndsInIt) {
  const std::vector<std::size_t> indices = block_order(5003, 16, 8);
  std::size_t pieces = 8;
  for (std::size_t at = 8; at < indices.size(); ++at) {
    pieces += indices[at] / 16 != indices[at - 8] / 16 ? 1 : 0;
  }
  EXPECT_LE(pieces, 313 + 7);
}

TEST(BlockShuffle, PutsEverySampleFirstForSomeSeed) {
  std::set<std::size_t> firsts;
  for (std::uint64_t seed = 0; seed < 500; ++seed) firsts.insert(block_order(22, 4, 2, seed)[0]);
  EXPECT_EQ(firsts.size(), 22);
}

TEST(BlockShuffle, GivesTheSameOrderWhenAskedBackwards) {
  const std::vector<std::size_t> forwards = block_order(500, 8, 4);
  const Order order = block_shuffled_sampler(8, 4)->order({500, 0, Rng(42), 64});
  for (std::size_t at = 500; at-- > 0;) ASSERT_EQ(order.index_at(at), forwards[at]);
}

TEST(BlockShuffle, RefusesNoLanesOrNoSamples) {
  EXPECT_THAT(error_of([] { block_shuffled_sampler(0, 8); }), says("block_samples is 0"));
  EXPECT_THAT(error_of([] { block_shuffled_sampler(8, 0); }), says("lanes is 0"));
}

TEST(BlockShuffle, NamesBetterLanesForTheWorldSize) {
  const std::map<int, std::string> advice{
      {1, ""}, {16, ""}, {6, "lanes to 258"}, {64, "lanes to 1024"}};
  for (const auto& [world_size, better] : advice) {
    const CapturedLog log;
    const DataLoader loader(FarAway(), {.num_workers = 0,
                                        .sampler = block_shuffled_sampler(16, 256),
                                        .rank = 0,
                                        .world_size = world_size});
    ASSERT_EQ(log.warnings().size(), better.empty() ? 0 : 1) << world_size;
    EXPECT_THAT(log.warnings(), ::testing::Each(says(better)));
    EXPECT_THAT(log.notes(), ::testing::IsEmpty());
  }
}

TEST(BlockShuffle, SaysWhenASplitHasScatteredTheNeighbours) {
  const CapturedLog log;
  const DataLoader loader(random_split(FarAway(), {0.9, 0.1})[0],
                          {.num_workers = 0, .sampler = block_shuffled_sampler()});
  EXPECT_THAT(log.notes(), ::testing::ElementsAre(says("not neighbours in storage")));
}

}  // namespace
}  // namespace pinfeed::test
