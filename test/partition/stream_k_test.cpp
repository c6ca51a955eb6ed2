// Stream-K, and its use together with slices inside a workgroup.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <set>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

TEST(LastWave, PiecesCoverEachTileOnceInOrderEvenlyAndInSlotsOfTheirOwn) {
  std::minstd_rand random(1);
  const auto draw = [&](int most) { return 1 + static_cast<int>(random() % most); };
  int shared = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    constexpr int kUnit = 128;
    const int workgroups = draw(300);
    const int ids = draw(1000);
    const int pieces = draw(12);
    const int depth = draw(trial % 2 == 0 ? 5000 : kMaxExtent);
    const auto wave = detail::LastWave::Of(ids, workgroups, 256, pieces);
    if (wave.workgroups == 0) continue;
    ++shared;
    ASSERT_EQ(wave.first_id + wave.tiles, ids);
    ASSERT_LE(wave.workgroups, std::min({workgroups, 256, wave.tiles * pieces}));
    std::vector<int> ends(wave.tiles);
    std::vector<int> slices(wave.tiles);
    std::vector<int> promised(wave.tiles);
    std::set<int> slots;
    for (int workgroup = 0; workgroup < workgroups; ++workgroup) {
      double share = 0;
      for (int tile = wave.FirstTile(workgroup); wave.Meets(workgroup, tile); ++tile) {
        Work work{.depth = depth};
        wave.Cut(work, workgroup, tile, kUnit);
        ASSERT_EQ(work.k, ends.at(tile));
        ASSERT_EQ(work.k % kUnit, 0);
        ASSERT_EQ(work.slice, slices[tile]++);
        ASSERT_TRUE(slots.insert(work.slot + work.slice).second);
        ends[tile] += work.depth;
        promised[tile] = work.slices;
        share += work.depth;
      }
      ASSERT_LE(share, 1.0 * depth * wave.tiles / wave.workgroups + 2 * kUnit);
    }
    ASSERT_EQ(ends, std::vector(wave.tiles, depth));
    ASSERT_EQ(slices, promised);
    ASSERT_LT(*slots.rbegin(), wave.tiles + wave.workgroups);
  }
  EXPECT_GT(shared, 1000);
}

using StreamK = SubjectTest;
INSTANTIATE_TEST_SUITE_P(, StreamK, ::testing::Range<int>(kFirstInt4, kFirstPair));

TEST_P(StreamK, AnyGridIsExactAndGroupsKeepTheirOwnKBatch) {
  const std::int64_t n = subject.tile.n;
  for (const int workgroups : {2, 3, 7, 11}) {
    EXPECT_TRUE(Multiplies(
        subject, {{3, n + 8, 800}, {2, 8, 512, 2}, {0, 8, 64}, {4, 8, 96}, {5, 24, 300, 1}, {17, n + 1, 1056}},
        {.launch = {.max_workgroups = workgroups}}))
        << workgroups;
  }
}

TEST_P(StreamK, ResultsRepeatBitForBitWithADirtyWorkspace) {
  Experiment experiment(subject, {{3, 24, 2048}, {9, 40, 2048}}, {.values = Values::kRandom});
  ASSERT_TRUE(experiment.Run());
  const HostTensor first = experiment.Output(1);
  for (experiment.schedule = 1; experiment.schedule < (QUILT_TEST_GPU ? 100 : 4); ++experiment.schedule) {
    experiment.Upload();
    ASSERT_TRUE(experiment.Launch());
    ASSERT_TRUE(std::ranges::equal(experiment.Output(1), first));
  }
}

#if !QUILT_TEST_GPU

TEST_P(StreamK, OnlyALastWaveThatLeavesWorkgroupsIdleIsShared) {
  const auto written = [&](int tiles, std::int64_t k_batch) {
    Experiment experiment(subject, std::vector(tiles, Shape{16, 16, 1024, k_batch}), {.launch = {.max_workgroups = 3}});
    Simulator::counts = {};
    EXPECT_TRUE(experiment.Run());
    return Simulator::counts.global_bytes_written;
  };
  constexpr int kTileBytes = 16 * 16 * 4;
  EXPECT_EQ((written(4, 0) - written(4, 1)) / kTileBytes, 3);
  EXPECT_EQ((written(6, 0) - written(6, 1)) / kTileBytes, 0);
}

TEST_P(StreamK, AGroupWithItsOwnKBatchIsComputedOnceInASharedWave) {
  const auto written = [&](std::int64_t k_batch) {
    Experiment experiment(subject, {{16, 16, 1024, 1}, {16, 16, 1024, k_batch}}, {.launch = {.max_workgroups = 4}});
    Simulator::counts = {};
    EXPECT_TRUE(experiment.Run());
    return Simulator::counts.global_bytes_written;
  };
  EXPECT_EQ((written(0) - written(1)) / (16 * 16 * 4), 2);
}

#endif

}  // namespace
}  // namespace quilt::test
