// Launches under graph capture and on several streams. The simulator has neither, so only GPU builds have this file.
#include "support/graph.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

template <class Index>
using Graphs = KernelTest<Index>;
using Both = ::testing::Types<ConfigAt<kFirstMain>, ConfigAt<kMainSpecialized>>;
TYPED_TEST_SUITE(Graphs, Both);

const std::vector<Shape> kSliced = {{300, 1024, 1024, 4}, {7, 1024, 1024, 4}};

TYPED_TEST(Graphs, ReplayWithNewOperandsAndStaleCounters) {
  for (const Groups groups : {kList, kOffsets}) {
    Experiment experiment(this->subject, kSliced, {.groups = groups, .launch = {.max_workgroups = 9}});
    const Graph graph(experiment);
    for (std::uint32_t round = 0; round < 3; ++round) {
      experiment.operands[0].a.FillIntegers(-4, 4, round);
      experiment.table[0] = 100 * static_cast<int>(round);
      experiment.Upload();  // also fills the workspace with 0xFF, and builds the list anew
      graph.Replay();
      EXPECT_TRUE(experiment.Verify());
    }
  }
}

TYPED_TEST(Graphs, ReplayWithNothingToDo) {
  Experiment experiment(this->subject, {{4}, {4}}, {.groups = kOffsets});
  const Graph graph(experiment);
  experiment.table = {0, 0};
  experiment.Upload();
  graph.Replay();
  EXPECT_TRUE(experiment.NothingWasWritten());

  Experiment empty(this->subject, {{0}, {0}});
  Graph(empty).Replay();
  EXPECT_TRUE(empty.Verify());
}

TYPED_TEST(Graphs, TwoStreamsWithTwoWorkspacesDoNotMix) {
  Experiment first(this->subject, kSliced, {.launch = {.max_workgroups = 9}, .seed = 1});
  Experiment second(this->subject, kSliced, {.launch = {.max_workgroups = 9}, .seed = 2});
  const Graph one(first);
  const Graph other(second);
  for (int round = 0; round < 20; ++round) {
    one.Replay();
    other.Replay();
  }
  EXPECT_TRUE(first.Verify());
  EXPECT_TRUE(second.Verify());
}

TYPED_TEST(Graphs, ALargerEagerCallLeavesTheReplayUnchanged) {
  Experiment small(this->subject, {{1, 128, 1024, 4}}, {.groups = kOffsets});
  const Graph graph(small);
  EXPECT_TRUE(Multiplies(this->subject, {{4096, 128, 1024, 4}}, {.groups = kOffsets}));
  graph.Replay();
  EXPECT_TRUE(small.Verify());
}

TYPED_TEST(Graphs, SlicedRandomResultsRepeatBitForBit) {
  Experiment experiment(this->subject, kSliced, {.values = Values::kRandom});
  const Graph graph(experiment);
  graph.Replay();
  ASSERT_TRUE(experiment.Verify());
  const HostTensor first = experiment.Output();
  for (int round = 0; round < 50; ++round) {
    graph.Replay();
    ASSERT_TRUE(std::ranges::equal(experiment.Output(), first));
  }
}

}  // namespace
}  // namespace quilt::test
