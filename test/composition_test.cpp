// Every pair of options works together.
#include <gtest/gtest.h>

#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

template <class Index>
using Composition = KernelTest<Index>;
using Pairs = ConfigRange<kFirstPair, kConfigCount>;
TYPED_TEST_SUITE(Composition, Pairs);

TYPED_TEST(Composition, UnevenGroupsAreExact) {
  const auto [m, n, k] = this->subject.tile;
  EXPECT_TRUE(Multiplies(this->subject, {{2 * m + 3, n + 24, 2 * k + 16},
                                         {0, n + 24, 2 * k + 16},
                                         {m + 1, n + 24, 2 * k + 16},
                                         {1, n + 24, 2 * k + 16},
                                         {17, 136, 512},
                                         {5, 0, k}}));
}

// In a list, one launch has every tail.
TYPED_TEST(Composition, EveryLengthOfTheLoopIsExact) {
  std::vector<Shape> shapes;
  for (int steps = 0; steps <= 2 * this->subject.prefetch + 3; ++steps) {
    shapes.push_back({9, 16, std::int64_t{steps} * this->subject.tile.k});
    if (steps > 0 && this->subject.format.options.pad_k) shapes.push_back({9, 16, shapes.back().k - 16});
  }
  EXPECT_TRUE(Multiplies(this->subject, shapes, {.launch = {.max_workgroups = 2}}));
}

TYPED_TEST(Composition, OddSizesStridesAndAddressesAreExact) {
  const std::vector<Shape> shapes = {{19, 33, 131}, {3, 33, 131}, {1, 1, 1}};
  EXPECT_TRUE(Multiplies(this->subject, shapes, {.padding = 3, .skew = 1, .transposed_scales = true, .seed = 2}));
  EXPECT_TRUE(
      Multiplies(this->subject, {{32, 48, 160}, {16, 48, 160}}, {.padding = 16, .transposed_scales = true, .seed = 3}));
}

TYPED_TEST(Composition, AnyKBatchIsExact) {
  const int m = this->subject.tile.m;
  const std::vector<Shape> shapes = {
      {m + 5, 40, 528, 3}, {2, 40, 528, 3}, {7, 24, 256, 1}, {7, 24, 272, 1000}, {3, 8, 0, 2}};
  EXPECT_TRUE(Multiplies(this->subject, shapes, {.seed = 4}));
}

TYPED_TEST(Composition, RandomValuesAreWithinTheBoundWithAWorkgroupForEachTile) {
  const std::vector<Shape> shapes = {{70, 130, 400}, {6, 130, 400}, {20, 16, 1152, 2}};
  EXPECT_TRUE(
      Multiplies(this->subject, shapes, {.values = Values::kRandom, .launch = {.persistent = false}, .seed = 5}));
}

}  // namespace
}  // namespace quilt::test
