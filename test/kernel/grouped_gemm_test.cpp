// The main job, FP8 with block scales, on every chip and with every kind of groups.
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <random>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

template <class Index>
using GroupedGemm = KernelTest<Index>;
using Main = ConfigRange<kFirstMain, kMainSpecialized + 1>;
TYPED_TEST_SUITE(GroupedGemm, Main);

TYPED_TEST(GroupedGemm, RowCountsAroundEveryEdgeAreExact) {
  for (const Groups groups : {kList, kOffsets, kCounts}) {
    EXPECT_TRUE(Multiplies(this->subject, {{0}, {1}, {15}, {16}, {17}, {127}, {128}, {129}, {0}}, {.groups = groups}));
  }
}

TYPED_TEST(GroupedGemm, EveryHeightOfATileIsExact) {
  std::vector<Shape> shapes;
  for (int rows = 9; rows <= this->subject.tile.m + 16; rows += 16) shapes.push_back({rows, 72, 256});
  EXPECT_TRUE(Multiplies(this->subject, shapes, {.groups = kOffsets, .launch = {.max_workgroups = 2}}));
}

TYPED_TEST(GroupedGemm, EachGroupHasItsOwnSizes) {
  EXPECT_TRUE(Multiplies(this->subject, {{0, 64, 128}, {1, 33, 0}, {130, 200, 400}, {40, 8, 2560}}));
}

TYPED_TEST(GroupedGemm, EveryTokenOnOneExpert) {
  EXPECT_TRUE(Multiplies(this->subject, {{0}, {0}, {600}, {0}}, {.groups = kOffsets}));
}

TYPED_TEST(GroupedGemm, TakesOneThousandAndTwentyFiveGroups) {
  std::vector<Shape> shapes(1025, {0, 8, 16});
  for (const int g : {0, 31, 32, 63, 64, 65, 500, 1023, 1024}) shapes[g].m = 1 + g % 5;
  for (const Groups groups : {kList, kOffsets, kCounts})
    EXPECT_TRUE(Multiplies(this->subject, shapes, {.groups = groups}));
}

TYPED_TEST(GroupedGemm, RandomGroupsAreWithinTheBound) {
  for (std::uint32_t seed = 0; seed < 6; ++seed) {
    std::mt19937 random(seed);
    const auto draw = [&](int below) { return static_cast<int>(random() % below); };
    std::vector<Shape> shapes(1 + draw(4), {0, 1 + draw(200), draw(2) == 0 ? 16 * draw(40) : draw(600), 1 + draw(3)});
    for (Shape& shape : shapes) shape.m = draw(4) == 0 ? 0 : draw(150);
    EXPECT_TRUE(Multiplies(
        this->subject, shapes,
        {Values::kRandom, static_cast<Groups>(seed % 4), 16 * draw(2), 0, draw(2) == 0, {true, draw(3)}, seed}))
        << "seed " << seed;
  }
}

TYPED_TEST(GroupedGemm, OperandsThatTmaCannotDescribeGiveTheSameResult) {
  for (const Groups groups : {kList, kOffsets}) {
    EXPECT_TRUE(Multiplies(this->subject, {{70, 72, 129}, {3, 72, 129}}, {.groups = groups}));
    EXPECT_TRUE(Multiplies(this->subject, {{70, 72, 256}, {3, 72, 256}}, {.groups = groups, .skew = 1}));
    EXPECT_TRUE(Multiplies(this->subject, {{70, 33, 256}, {3, 33, 256}}, {.groups = groups}));
  }
}

// Their rows end in the middle of a 16-byte chunk, although their strides are aligned.
TYPED_TEST(GroupedGemm, RaggedRowsWithAlignedStridesAreExact) {
  EXPECT_TRUE(Multiplies(this->subject, {{40, 67, 131}}, {.padding = 13}));
}

TYPED_TEST(GroupedGemm, BadOffsetsGiveNanAndCountsAreClamped) {
  constexpr int kMax = std::numeric_limits<int>::max();
  for (const Groups groups : {kOffsets, kCounts}) {
    for (const std::vector<int>& table : {std::vector{30, 10, 35, 20},
                                          {-5, 1000, 20, kMax},
                                          {kMax, -kMax - 1, kMax, 0},
                                          {10, 0, 25, 5},
                                          {3, 3, 9, 41},
                                          {3, 3, 9, 9}}) {
      Experiment experiment(this->subject, {{10}, {10}, {10}, {10}}, {.groups = groups});
      experiment.table = table;
      experiment.Upload();
      EXPECT_TRUE(experiment.Run());
    }
  }
}

TYPED_TEST(GroupedGemm, OneOffsetThatFallsIsFoundAmongMany) {
  Experiment experiment(this->subject, std::vector(600, Shape{1, 16, 16}), {.groups = kOffsets});
  for (const int group : {1, 8, 255, 256, 512, 599}) {
    experiment.table.assign(600, 10);
    experiment.table[group] = 9;
    experiment.Upload();
    EXPECT_TRUE(experiment.Run()) << group;
  }
}

TYPED_TEST(GroupedGemm, UnusedRowsAreClearedOnRequest) {
  Experiment experiment(this->subject, {{3, 67}, {9, 67}},
                        {.values = Values::kOnes, .groups = kOffsets, .padding = 16});
  experiment.table = {3, 5};
  experiment.Upload();
  experiment.stack.clear_unused_rows = true;
  ASSERT_TRUE(experiment.Launch());
  const HostTensor e = experiment.Output();
  EXPECT_TRUE(std::ranges::equal(
      e, HostTensor(experiment.operands[0].e).Fill([](auto row, auto) { return row < 5 ? 128 : 0; })));
}

TYPED_TEST(GroupedGemm, WorkspaceGrowsOnlyWithTheNumberOfGroups) {
  const auto list_bytes = [&](std::size_t groups, std::int64_t size) {
    return this->subject.list.workspace_size(
        std::vector(groups, QuantGroupedGemmHostArgs{.M = size, .N = size, .K = size}));
  };
  EXPECT_EQ(list_bytes(8, 1), list_bytes(8, 100000));
  EXPECT_LE(list_bytes(80, 1), 10 * list_bytes(8, 1));
  const std::int32_t offsets = 0;
  const StackedGemmHostArgs stack{
      .gemm = {.M = 1 << 20, .N = 8192, .K = 8192}, .group_count = 512, .offsets = &offsets};
  EXPECT_LE(this->subject.stack.workspace_size(stack), 16U);
}

}  // namespace
}  // namespace quilt::test
