// Partitioners that wrap another, in every order of nesting.
#include <gtest/gtest.h>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

using Problem = GemmProblem<AnyTarget, Fp16, Fp16, float, TileShape{.block = {16, 16, 64}, .waves = {1, 1, 1}}>;
using Rows = GemmTile1DPartitioner<Problem>;
template <class Order>
using Tickets = TicketTilePartitioner<Problem, Order>;
template <class Order>
using Streams = StreamKTilePartitioner<Problem, Order, 64>;
template <class Order>
using Xcds = DieLocalTilePartitioner<Problem, Order, 2>;

template <class Kernel>
QUILT_GLOBAL(Kernel::kBlockSize)
void OwnKernel(QUILT_GRID_CONSTANT const typename Kernel::StackedKarg karg, void* workspace) {
  Kernel{}(karg, workspace);
}

// Ten tiles leave a last wave of one tile for three workgroups, of two for four, and of all for sixteen.
template <class Kernel>
void RunsManyTimesOnOnePrepare() {
  using T = typename Kernel::Target;
  if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  Subject subject;
  subject.format = Kernel::kFormat;
  subject.stack.workspace_size = Kernel::GetWorkSpaceSize;
  Experiment experiment(subject, {{10 * Kernel::Problem::kTileM, 16, 512}}, {.groups = kBatch});
  const Buffer workspace(experiment.workspace.bytes);
  ASSERT_TRUE(Kernel::Prepare(experiment.stack, workspace));
  for (const int grid : {3, 3, 4, 16, 5, 1}) {
    experiment.Upload();
    ASSERT_TRUE(LaunchKernel<T>(OwnKernel<Kernel>, grid, Kernel::BlockSize(), {}, Kernel::MakeKargs(experiment.stack),
                                workspace.data()));
    ASSERT_TRUE(experiment.Verify()) << "grid " << grid;
  }
}

template <class Partitioner>
class Nesting : public ::testing::Test {};
using All = ::testing::Types<Tickets<Streams<Rows>>, Streams<Tickets<Rows>>, Tickets<Xcds<Rows>>, Xcds<Tickets<Rows>>,
                             Streams<Xcds<Rows>>, Xcds<Streams<Rows>>, Tickets<Streams<Xcds<Rows>>>,
                             Tickets<Xcds<Streams<Rows>>>, Streams<Tickets<Xcds<Rows>>>, Streams<Xcds<Tickets<Rows>>>,
                             Xcds<Tickets<Streams<Rows>>>, Xcds<Streams<Tickets<Rows>>>>;
TYPED_TEST_SUITE(Nesting, All);

TYPED_TEST(Nesting, OnePrepareServesManyLaunches) {
  RunsManyTimesOnOnePrepare<GemmKernel<TypeParam, CompV3Pipeline<Problem>, Default2DEpilogue<Problem>>>();
}

// Its tile scheduler learns of the last wave only after the first tile.
template <class T>
void TicketsOverStreamKWithATileScheduler() {
  if constexpr (T::kHasTma) {
    using Hopper = GemmProblem<T, Fp16, Fp16, float, TileShape{{64, 64, 64}, {4, 1, 1}, TransposeC::kNo}>;
    using Partitioner =
        TicketTilePartitioner<Hopper, StreamKTilePartitioner<Hopper, GemmTile1DPartitioner<Hopper>, 64>>;
    RunsManyTimesOnOnePrepare<GemmKernel<Partitioner, WarpSpecializedPipeline<Hopper>, CShuffleEpilogue<Hopper>>>();
  } else {
    GTEST_SKIP() << "this build has no target with TMA and WGMMA";
  }
}

TEST(SpecializedNesting, OnePrepareServesManyLaunches) { TicketsOverStreamKWithATileScheduler<TargetFor<kSm90>>(); }

}  // namespace
}  // namespace quilt::test
