// The ways in besides Launch with groups: a __global__ function of one's own, GemmKernel and TunedGemm.
#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

using Problem = GemmProblem<AnyTarget, Fp16, Fp16, float, TileShape{.block = {64, 64, 64}, .waves = {2, 2, 1}}>;
using Pipeline = std::conditional_t<AnyTarget::kHasTma, WarpSpecializedPipeline<Problem>, CompV3Pipeline<Problem>>;
using Kernel = GemmKernel<TicketTilePartitioner<Problem>, Pipeline, CShuffleEpilogue<Problem>>;

QUILT_GLOBAL(Kernel::kBlockSize)
void OwnListKernel(const void* workspace, int group_count) { Kernel{}(workspace, group_count); }

QUILT_GLOBAL(Kernel::kBlockSize)
void OwnStackKernel(QUILT_GRID_CONSTANT const Kernel::StackedKarg karg, void* workspace) { Kernel{}(karg, workspace); }

using GroupList = std::span<const QuantGroupedGemmHostArgs>;

class Interfaces : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const Status status = AnyTarget::CheckDevice(); !status) GTEST_SKIP() << status;
    subject.format = Kernel::kFormat;
    subject.list = {Kernel::GetWorkSpaceSize, Kernel::GridSize, nullptr};
    subject.stack = {Kernel::GetWorkSpaceSize, Kernel::GridSize, nullptr};
  }

  Subject subject;
};

// As with CK Tile. The kernel leaves its counters at zero, so one copy serves many launches.
TEST_F(Interfaces, OwnKernelTakesDescriptorsFromMakeKargs) {
  Experiment experiment(subject, {{130, 72, 192, 2}, {0}, {5, 200, 64}});
  const std::vector<Kernel::Karg> kargs = Kernel::MakeKargs(experiment.list);
  ASSERT_TRUE(Kernel::IsSupportedArgument(kargs));
  Buffer workspace(std::vector<std::byte>(Kernel::GetWorkSpaceSize(experiment.list)));
  workspace.Write(kargs);
  for (const int grid : {2, Kernel::GridSize(experiment.list), Kernel::MaxOccupancyGridSize(), 1}) {
    experiment.Upload();
    ASSERT_TRUE(LaunchKernel<AnyTarget>(OwnListKernel, grid, Kernel::BlockSize(), {}, workspace.data(), 3));
    EXPECT_TRUE(experiment.Verify()) << "grid " << grid;
  }
}

TEST_F(Interfaces, OwnKernelTakesAPreparedWorkspace) {
  Experiment list(subject, {{130, 72, 192, 2}, {5, 200, 64}});
  ASSERT_TRUE(Kernel::Prepare(list.list, list.workspace));
  ASSERT_TRUE(LaunchKernel<AnyTarget>(OwnListKernel, 2, Kernel::BlockSize(), {}, list.workspace.data, 2));
  EXPECT_TRUE(list.Verify());

  Experiment stack(subject, {{70}, {0}, {9}}, {.groups = kOffsets});
  ASSERT_TRUE(Kernel::Prepare(stack.stack, stack.workspace));
  ASSERT_TRUE(LaunchKernel<AnyTarget>(OwnStackKernel, 2, Kernel::BlockSize(), {}, Kernel::MakeKargs(stack.stack),
                                      stack.workspace.data));
  EXPECT_TRUE(stack.Verify());
}

// The warp-specialised pipeline's descriptors have tensor maps, which only MakeKargs can write.
using Plain = GemmKernel<StreamKTilePartitioner<Problem, GemmTile1DPartitioner<Problem>, 64>, CompV3Pipeline<Problem>,
                         CShuffleEpilogue<Problem>>;

QUILT_GLOBAL(Plain::kBlockSize)
void OwnPlainKernel(const void* workspace, int group_count) { Plain{}(workspace, group_count); }

TEST_F(Interfaces, DescriptorsNeedOnlyWhatTheHostsArgumentsHave) {
  std::vector<Shape> shapes(70, {0});
  shapes[0] = {130, 72, 192, 2};
  shapes[64] = {5, 200, 64};
  shapes[69] = {9, 8, 512};
  Experiment experiment(subject, shapes);
  std::vector<QuantGemmTransKernelArg> descriptors;
  descriptors.reserve(shapes.size());
  for (const QuantGroupedGemmHostArgs& group : experiment.list) descriptors.push_back({group});
  ASSERT_EQ(descriptors[0].group_karg.stride_A, 0);
  Buffer workspace(std::vector<std::byte>(Plain::GetWorkSpaceSize(descriptors.size())));
  workspace.Write(descriptors);
  for (const int grid : {1, 4, 20}) {
    experiment.Upload();
    ASSERT_TRUE(LaunchKernel<AnyTarget>(OwnPlainKernel, grid, Plain::BlockSize(), {}, workspace.data(), 70));
    EXPECT_TRUE(experiment.Verify()) << "grid " << grid;
  }
}

TEST_F(Interfaces, DescriptorsFromMakeKargsMayLoseRowsAfterwards) {
  Experiment experiment(subject, {{3, 72, 192, 2}, {0}, {70, 200, 64}});
  std::vector<Kernel::Karg> kargs = Kernel::MakeKargs(experiment.list);
  kargs[2].group_karg.M = 5;
  Buffer workspace(std::vector<std::byte>(Kernel::GetWorkSpaceSize(experiment.list)));
  workspace.Write(kargs);
  ASSERT_TRUE(LaunchKernel<AnyTarget>(OwnListKernel, 3, Kernel::BlockSize(), {}, workspace.data(), 3));
  const HostTensor e = experiment.Output(2);
  const ReferenceGemm product(experiment.operands[2].a, experiment.operands[2].b);
  for (int i = 0; i < 70 * 200; ++i)
    ASSERT_TRUE(i < 5 * 200 ? e(i / 200, i % 200) == product(i / 200, i % 200) : std::isnan(e(i / 200, i % 200))) << i;
}

#if !QUILT_TEST_GPU  // where a trap would end the process

TEST_F(Interfaces, AKernelTrapsOnWhatTheHostWouldRefuse) {
  const QuantGroupedGemmHostArgs bad{.M = 1, .N = 1, .K = 1};
  const auto list = [](const std::vector<QuantGemmTransKernelArg>& descriptors) {
    return LaunchKernel<AnyTarget>(OwnPlainKernel, 1, Plain::BlockSize(), {}, Buffer(descriptors).data(), 1).message();
  };
  EXPECT_NE(list(Plain::MakeKargs(std::vector{bad})).find("trap"), std::string::npos);
  EXPECT_NE(list({{{.M = 1, .N = 1, .K = -1}}}).find("trap"), std::string::npos);
  EXPECT_EQ(LaunchKernel<AnyTarget>(OwnPlainKernel, 1, Plain::BlockSize() / 2, {}, nullptr, 0).code(),
            StatusCode::kKernelFault);
  const Status stack = LaunchKernel<AnyTarget>(OwnStackKernel, 1, Kernel::BlockSize(), {},
                                               Kernel::MakeKargs(StackedGemmHostArgs{bad}), nullptr);
  EXPECT_NE(stack.message().find("trap"), std::string::npos);
}

#endif

TEST_F(Interfaces, MakeKargsGivesNoWorkForBadGroups) {
  const auto kargs = Kernel::MakeKargs(std::vector{QuantGroupedGemmHostArgs{.M = 1, .N = 1, .K = 1}});
  EXPECT_EQ(kargs.at(0).block_end, 0);
  EXPECT_EQ(Kernel::IsSupportedArgument(kargs).message(), "group 0: a_ptr is null");
}

TEST_F(Interfaces, GemmKernelTakesABatchThatSharesB) {
  const HostTensor a = HostTensor(kFp16, 3 * 70, 80).FillIntegers(-4, 4, 1);
  const HostTensor b = HostTensor(kFp16, 80, 40, kColumnMajor).FillIntegers(-4, 4, 2);
  const Buffer device_a(a);
  const Buffer device_b(b);
  for (const std::int64_t batches : {1, 3}) {
    HostTensor c(kFloat32, 3 * 70, 40);
    const Buffer device_c(c);
    const GemmHostArgs args{.a_ptr = device_a.data(),
                            .b_ptr = device_b.data(),
                            .e_ptr = device_c.data(),
                            .k_batch = 2,
                            .M = a.rows() / batches,
                            .N = 40,
                            .K = 80,
                            .batch_count = batches,
                            .batch_stride_B = 0};
    const Buffer workspace(Kernel::GetWorkSpaceSize(args));
    ASSERT_TRUE(Launch<Kernel>(args, workspace));
    device_c.Read(c);
    EXPECT_TRUE(ReferenceGemm(a, b).Check(c));
  }
}

TEST_F(Interfaces, KernelDescribesItself) {
  EXPECT_TRUE(Kernel::GetName().ends_with("_fp16_fp16_float32_none_64x64x64")) << Kernel::GetName();
  EXPECT_GE(Kernel::GetSmemSize(), 2U * 64 * 64 * sizeof(Fp16));
  EXPECT_EQ(Kernel::GetWorkSpaceSize(2),
            Kernel::GetWorkSpaceSize(std::vector(2, QuantGroupedGemmHostArgs{.M = 9, .N = 9})));
}

TEST_F(Interfaces, TunedGemmTakesFewRowsManyRowsAndOddOperands) {
  using Input = Fp8<AnyTarget>;
  using Tuned = TunedGemm<AnyTarget, Input, Input, Bf16, QuantType::ABQuantGrouped>;
  subject.format = {kDataTypeOf<Input>, kDataTypeOf<Input>, kBf16, kBlocks};
  subject.list.workspace_size = [](GroupList groups) { return Tuned::GetWorkSpaceSize(groups); };
  subject.list.launch = [](GroupList groups, Workspace workspace, Stream stream, const LaunchOptions& options) {
    return Tuned::Launch(groups, workspace, stream, TuningOptions{.launch = options});
  };
  EXPECT_TRUE(Multiplies(subject, {{3}, {0}, {270}, {1}, {1}, {1}, {1}, {1}, {1}}));
  EXPECT_TRUE(Multiplies(subject, {{300}, {70, 136, 512}}));
  EXPECT_TRUE(Multiplies(subject, {{70, 33, 129}, {70, 128, 512, 2}}));
}

}  // namespace
}  // namespace quilt::test
