// Every pair of options works together.
#include <gtest/gtest.h>

#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

using Composition = SubjectTest;

TEST_P(Composition, UnevenGroupsAreExact) {
  const auto [m, n, k] = subject.tile;
  EXPECT_TRUE(Multiplies(subject, {{2 * m + 3, n + 24, 2 * k + 16},
                                   {0, n + 24, 2 * k + 16},
                                   {m + 1, n + 24, 2 * k + 16},
                                   {1, n + 24, 2 * k + 16},
                                   {17, 136, 512},
                                   {5, 0, k}}));
}

// In a list, one launch has every tail.
TEST_P(Composition, EveryLengthOfTheLoopIsExact) {
  std::vector<Shape> shapes;
  for (int steps = 0; steps <= 2 * subject.prefetch + 3; ++steps) {
    shapes.push_back({9, 16, std::int64_t{steps} * subject.tile.k});
    if (steps > 0 && subject.format.options.pad_k) shapes.push_back({9, 16, shapes.back().k - 16});
  }
  EXPECT_TRUE(Multiplies(subject, shapes, {.launch = {.max_workgroups = 2}}));
}

TEST_P(Composition, OddSizesStridesAndAddressesAreExact) {
  const std::vector<Shape> shapes = {{19, 33, 131}, {3, 33, 131}, {1, 1, 1}};
  EXPECT_TRUE(Multiplies(subject, shapes, {.padding = 3, .skew = 1, .transposed_scales = true, .seed = 2}));
  EXPECT_TRUE(
      Multiplies(subject, {{32, 48, 160}, {16, 48, 160}}, {.padding = 16, .transposed_scales = true, .seed = 3}));
}

TEST_P(Composition, AnyKBatchIsExact) {
  const int m = subject.tile.m;
  const std::vector<Shape> shapes = {
      {m + 5, 40, 528, 3}, {2, 40, 528, 3}, {7, 24, 256, 1}, {7, 24, 272, 1000}, {3, 8, 0, 2}};
  EXPECT_TRUE(Multiplies(subject, shapes, {.seed = 4}));
}

TEST_P(Composition, RandomValuesAreWithinTheBoundWithAWorkgroupForEachTile) {
  const std::vector<Shape> shapes = {{70, 130, 400}, {6, 130, 400}, {20, 16, 1152, 2}};
  EXPECT_TRUE(Multiplies(subject, shapes, {.values = Values::kRandom, .launch = {.persistent = false}, .seed = 5}));
}

INSTANTIATE_TEST_SUITE_P(Pairs, Composition, ::testing::Range<int>(kFirstInt4, kConfigCount));

}  // namespace
}  // namespace quilt::test
