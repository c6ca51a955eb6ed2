// One test for each defect of the CK Tile kernel whose design Quilt follows.
#include <gtest/gtest.h>

#include <array>
#include <set>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {

template <class T>
using SmallProblem = GemmProblem<T, Fp8<T>, Fp8<T>, Bf16, TileShape{.block = {32, 64, 64}, .waves = {2, 2, 1}}>;
template <class T>
using SmallKernel = QuantGroupedGemmKernel<GemmTile1DPartitioner<SmallProblem<T>>, CompV3Pipeline<SmallProblem<T>>,
                                           CShuffleEpilogue<SmallProblem<T>>, QuantType::ABQuantGrouped>;

namespace {

using CkDefect = KernelTest<ConfigAt<kFirstMain>>;
using Group = QuantGroupedGemmHostArgs;

TEST_F(CkDefect, SlicesReadTheirOwnOperandsAndScalesAndNoneIsEmpty) {
  for (const std::int64_t k_batch : {2, 3, 4, 5, 6}) EXPECT_TRUE(Multiplies(subject, {{5, 130, 528, k_batch}}));
  // Steps of 64 and scale blocks of 128: K = 528 has five blocks, so no more than five slices.
  EXPECT_EQ(SmallKernel<AnyTarget>::GridSize(std::vector{Group{.k_batch = 9, .M = 1, .N = 1, .K = 528}}), 5);
}

TEST_F(CkDefect, KBatchMayDifferBetweenGroupsWhateverTheStoreMode) {
  EXPECT_TRUE(Multiplies(subject, {{5, 64, 512, 1}, {5, 64, 512, 4}, {5, 64, 512, 1}, {5, 64, 512, 2}}));
}

// The simulator reports the race if the barrier is missing.
TEST_F(CkDefect, AnEpilogueIsSeparatedFromTheNextTile) {
  const Subject& without_tickets = SubjectAt(kUnpadded);
  EXPECT_TRUE(Multiplies(without_tickets, {{128, 256, 128}}, {.launch = {.max_workgroups = 1}}));
}

TEST_F(CkDefect, MakeKargsKeepsEveryFieldInItsPlace) {
  std::array<float, 5> memory{};
  const Group group{memory.data(), &memory[1], &memory[2], &memory[3], &memory[4], 2,  7, 11,
                    300,           3,          3,          310,        320,        13, 4, 5};
  const Group karg = SmallKernel<AnyTarget>::MakeKargs(std::vector{group}).at(0).group_karg;
  EXPECT_EQ((std::array<const void*, 5>{karg.a_ptr, karg.b_ptr, karg.e_ptr, karg.aq_ptr, karg.bq_ptr}),
            (std::array<const void*, 5>{memory.data(), &memory[1], &memory[2], &memory[3], &memory[4]}));
  EXPECT_EQ((std::array{karg.k_batch, karg.M, karg.N, karg.K, karg.QK_A, karg.QK_B, karg.stride_A, karg.stride_B,
                        karg.stride_E, karg.stride_AQ, karg.stride_BQ}),
            (std::array<std::int64_t, 11>{2, 7, 11, 300, 3, 3, 310, 320, 13, 4, 5}));
}

TEST_F(CkDefect, AGroupWithZeroKIsWrittenAndAnEmptyOneIsNotCounted) {
  Experiment experiment(subject, {{5, 64, 0, 3}, {0, 64, 128}, {5, 0, 128}});
  EXPECT_EQ(subject.list.grid_size(experiment.list), 1);
  ASSERT_TRUE(experiment.Run());
  EXPECT_TRUE(AllAre(experiment.Output(), 0));
}

TEST_F(CkDefect, SizesAreCheckedBeforeTheyAreNarrowed) {
  Experiment experiment(subject, {{5}});
  experiment.list[0].M += std::int64_t{1} << 32;
  EXPECT_EQ(experiment.Launch().message(), "group 0: M (4294967301) is above the limit of 1073741824");
}

TEST_F(CkDefect, AQuantGroupedWritesItsResultFromTwoLdsBuffers) {
  EXPECT_TRUE(Multiplies(SubjectAt(kBiasedAQuant), {{40, 70, 640}}));
}

TEST_F(CkDefect, ARefusalSaysWhy) {
  const Status status =
      SmallKernel<AnyTarget>::IsSupportedArgument(std::vector{Group{}, Group{.M = 32, .N = 64, .K = 64}});
  EXPECT_FALSE(status);
  EXPECT_EQ(status.message(), "group 1: a_ptr is null");
}

TEST_F(CkDefect, PartialSumsTakeFourBytesAnElementASlice) {
  const auto bytes = [&](std::int64_t k_batch) {
    return subject.list.workspace_size(std::vector{Group{.k_batch = k_batch, .M = 1001, .N = 130, .K = 1024}});
  };
  const std::size_t counters =
      16 + 4 * subject.list.grid_size(std::vector{Group{.k_batch = 3, .M = 1001, .N = 130, .K = 1024}});
  EXPECT_LE(bytes(3) - bytes(1), std::size_t{4} * 1008 * 144 * 3 + counters);  // in whole fragments
  EXPECT_EQ(bytes(1000), bytes(8));
}

#if !QUILT_TEST_GPU

struct Watched : Simulated<Gfx1201> {
  static inline std::set<const void*> descriptors_read;
  static inline int threads_asked = 0;

  template <class Record>
  static Record LoadConstant(const Record* from) {
    descriptors_read.insert(from);
    return Simulated::LoadConstant(from);
  }
  template <class Entry>
  static Status Capacity(Entry entry, int threads, int& workgroups) {
    threads_asked = threads;
    return Simulated::Capacity(entry, threads, workgroups);
  }
};

TEST_F(CkDefect, AWorkgroupReadsFewDescriptors) {
  std::vector<Group> groups(1024);
  std::vector<Bf16> output(1);
  groups[700] = Group{.e_ptr = output.data(), .M = 1, .N = 1};
  const Buffer workspace(SmallKernel<Watched>::GetWorkSpaceSize(groups));
  ASSERT_TRUE(Launch<SmallKernel<Watched>>(groups, workspace));
  EXPECT_TRUE(Watched::descriptors_read.contains(workspace.data<QuantGemmTransKernelArg>() + 700));
  EXPECT_LE(Watched::descriptors_read.size(), 24U);
}

TEST_F(CkDefect, OccupancyIsAskedForTheRealBlockOnWavesOf32) {
  EXPECT_EQ(SmallKernel<Watched>::MaxOccupancyGridSize(), Simulator::options.compute_units);
  EXPECT_EQ(Watched::threads_asked, 4 * 32);
}

#endif

}  // namespace
}  // namespace quilt::test
