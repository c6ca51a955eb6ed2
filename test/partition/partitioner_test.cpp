#include <gtest/gtest.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "support/platform.hpp"

namespace quilt::test {
namespace {

using Tiles = std::vector<std::pair<int, int>>;
using Problem = GemmProblem<AnyTarget, Fp16, Fp16, Fp16, TileShape{.block = {32, 64, 64}, .waves = {1, 1, 1}}>;

template <class Partitioner>
Tiles Order(int tiles_m, int tiles_n) {
  const int m = tiles_m * 32 - 31;
  const int n = tiles_n * 64;
  Tiles order;
  for (int id = 0; id < Partitioner::GridSize(m, n); ++id) {
    const TileIndex index = Partitioner(m, n).GetOutputTileIndex(id);
    order.emplace_back(index.m, index.n);
  }
  return order;
}

template <class Partitioner>
class Partitioners : public ::testing::Test {};
using All =
    ::testing::Types<GemmTile1DPartitioner<Problem>, GemmTile2DPartitioner<Problem>,
                     GemmSpatiallyLocalTilePartitioner<Problem>, GemmSpatiallyLocalTilePartitioner<Problem, 3, 5>,
                     TicketTilePartitioner<Problem>, DieLocalTilePartitioner<Problem>>;
TYPED_TEST_SUITE(Partitioners, All);

TYPED_TEST(Partitioners, CoverEachTileOnce) {
  for (int tiles_m = 1; tiles_m < 20; ++tiles_m) {
    for (int tiles_n = 1; tiles_n < 20; ++tiles_n) {
      Tiles order = Order<TypeParam>(tiles_m, tiles_n);
      std::ranges::sort(order);
      ASSERT_EQ(order, Order<GemmTile1DPartitioner<Problem>>(tiles_m, tiles_n));
    }
  }
}

TYPED_TEST(Partitioners, CountPast32Bits) { EXPECT_EQ(TypeParam::GridSize(1 << 30, 1 << 30), std::int64_t{1} << 49); }

TEST(TileOrder, RunsAlongRowsOrColumns) {
  EXPECT_EQ(Order<GemmTile1DPartitioner<Problem>>(2, 3), (Tiles{{0, 0}, {0, 1}, {0, 2}, {1, 0}, {1, 1}, {1, 2}}));
  EXPECT_EQ(Order<GemmTile2DPartitioner<Problem>>(2, 3), (Tiles{{0, 0}, {1, 0}, {0, 1}, {1, 1}, {0, 2}, {1, 2}}));
}

TEST(TileOrder, GivesEachDieARangeOfBands) {
  using OneDie = GemmSpatiallyLocalTilePartitioner<Problem, 1, 2>;
  using TwoDies = GemmSpatiallyLocalTilePartitioner<Problem, 2, 2>;
  EXPECT_EQ(Order<OneDie>(3, 2), (Tiles{{0, 0}, {1, 0}, {0, 1}, {1, 1}, {2, 0}, {2, 1}}));
  EXPECT_EQ(Order<TwoDies>(3, 2), (Tiles{{0, 0}, {1, 1}, {1, 0}, {2, 0}, {0, 1}, {2, 1}}));
}

TEST(TileOrder, GivesEachDieARunOfTheLaunchsIds) {
  using Xcds = DieLocalTilePartitioner<Problem, GemmTile1DPartitioner<Problem>, 8>;
  for (int workgroups = 1; workgroups < 320; ++workgroups) {
    int id = 0;
    for (int xcd = 0; xcd < 8; ++xcd) {
      for (int workgroup = xcd; workgroup < workgroups; workgroup += 8)
        ASSERT_EQ(Xcds::FirstId(workgroup, workgroups), id++);
    }
  }
}

TEST(TileRows, CoverAGroupOnceAndPadItByLessThanAStepUnlessItIsLow) {
  const detail::TileRows tiles = detail::RowsOf({.block = {256, 128, 128}, .waves = {2, 2, 1}, .heights = {128, 32}});
  for (int rows = 1; rows < 1100; ++rows) {
    int covered = 0;
    int multiplied = 0;
    for (int tile = 0; tile < detail::CeilDiv(rows, 256); ++tile) {
      const auto [first, count] = tiles.Of(tile, rows);
      ASSERT_TRUE(first == covered && count > 0 && count <= 256) << rows;
      covered += count;
      multiplied += tiles.HeightFor(count);
    }
    ASSERT_EQ(std::pair(covered, multiplied), std::pair(rows, std::max(128, detail::RoundUp(rows, 32))));
  }
}

TEST(TileOrder, StartsAtTheGroupsFirstId) {
  const TileIndex index =
      OffsettedTile1DPartitioner<GemmTile1DPartitioner<Problem>>::GetOffsetedTileIndex(100, 64, 192, 105);
  EXPECT_EQ(std::pair(index.m, index.n), std::pair(1, 2));
  EXPECT_EQ(GemmTile1DPartitioner<Problem>::GetLoopNum(129), 3);
}

}  // namespace
}  // namespace quilt::test
