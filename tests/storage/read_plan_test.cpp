#include <gmock/gmock.h>

#include "window/read_plan.hpp"

namespace pinfeed::storage {
namespace {

using ::testing::UnorderedElementsAre;

constexpr std::uint64_t kMiB = 1 << 20;

struct Plan : ::testing::Test {
  void add(std::uint64_t number, std::uint64_t offset, std::uint64_t size_bytes) {
    plan.add({{object, offset, size_bytes}, number}, size_bytes);
  }

  std::shared_ptr<const Object> object = std::make_shared<Object>(Object{"s3://b/k", 99 * kMiB});
  ReadPlan plan;
};

TEST_F(Plan, JoinsNeighboursInAnyOrderButNotAcrossAnotherReadersBytes) {
  add(5, 10240, 1000);
  add(8, 16384, 1000);
  add(4, 8192, 1000);
  add(6, 12288, 1000);
  const Piece piece = plan.take_piece(plan.end_range_id());
  EXPECT_THAT(piece.range_ids, UnorderedElementsAre(0, 2, 3));
  EXPECT_EQ(piece.range.offset, 8192);
  EXPECT_EQ(piece.range.size_bytes, 13312 - 8192);
  EXPECT_EQ(plan.next_range_id(), 1);
}

TEST_F(Plan, KeepsARequestWithinItsObjectItsHorizonAndItsSize) {
  for (std::uint64_t i = 0; i < 8; ++i) add(i, i * kMiB, kMiB);
  object = std::make_shared<Object>(Object{"s3://b/other", 99 * kMiB});
  add(8, 8 * kMiB, kMiB);
  EXPECT_THAT(plan.take_piece(2).range_ids, UnorderedElementsAre(0, 1));
  EXPECT_THAT(plan.take_piece(9).range_ids, UnorderedElementsAre(2, 3, 4, 5));
  EXPECT_THAT(plan.take_piece(9).range_ids, UnorderedElementsAre(6, 7));
  plan.drop_before(7);
  EXPECT_EQ(plan.weight_bytes(), 2 * kMiB);
}

}  // namespace
}  // namespace pinfeed::storage
