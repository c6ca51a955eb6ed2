// Sizes at and past the limits. Under UBSan, which runs this file, any overflow on the way to an answer fails too.
#include <gmock/gmock.h>

#include <limits>
#include <stdexcept>
#include <vector>

#include "support/config.hpp"
#include "support/platform.hpp"
#include "support/properties.hpp"

namespace quilt::test {
namespace {

using ::testing::HasSubstr;
using Hopper = Simulated<Sm90>;
using Gemm = TunedGemm<Hopper, Fp8Ocp, Fp8Ocp, Bf16, kBlocks>;
using Gated = GemmProblem<AnyTarget, Fp16, Int4, Fp16, TileShape{{32, 64, 128}, {1, 2, 1}},
                          GemmOptions{.gather_a = true, .gated = true}>;
using FusedKernel =
    QuantGroupedGemmKernel<StreamKTilePartitioner<Gated>, MemPipeline<Gated>, FusedEpilogue<Gated>, kInt4Blocks>;
using Layer = FusedMoe<AnyTarget, Bf16, Fp8<AnyTarget>, ScaleBlock{128, 128}>;

// It stands for every operand, and is never read.
alignas(256) std::array<std::int32_t, 1> somewhere;

QuantGroupedGemmHostArgs Group(std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t k_batch = 0) {
  return {&somewhere, &somewhere, &somewhere, &somewhere, &somewhere, k_batch, m, n, k};
}

std::string Refusal(const StackedGemmHostArgs& stack) {
  int preset = 0;
  return Gemm::Choose(stack, {}, preset).message();
}

void SetBesideALimit(std::int64_t& field) {
  using Range = std::numeric_limits<std::int64_t>;
  const std::int64_t edge =
      *rc::gen::element<std::int64_t>(0, kMaxGroups, kMaxLayerWidth, kMaxExtent, std::int64_t{1} << 31,
                                      kMaxOperandBytes, Range::max() - 1, Range::min() + 1);
  field = edge + Between(-1, 1);
}

void SpoilSome(const std::vector<std::int64_t*>& fields) {
  for (int count = Between(1, 4); count > 0; --count) SetBesideALimit(*fields[Between(0, std::ssize(fields) - 1)]);
}

TEST(Limits, LieAboveTheLargestRealLayers) {
  const std::int64_t rows = std::int64_t{8} << 20;  // a million tokens, each for eight experts
  EXPECT_EQ(Refusal({Group(rows, 32768, 16384), 4096, somewhere.data()}), "");
  EXPECT_NE(
      Layer::GetWorkSpaceSize({.routing = {nullptr, nullptr, 1 << 20, 8, 512}, .hidden = 8192, .intermediate = 4096}),
      0U);
}

TEST(Limits, AreReachedAndNotPassed) {
  EXPECT_EQ(Refusal({Group(kMaxExtent, 16, 16)}), "");
  EXPECT_EQ(Refusal({Group(16, kMaxExtent, 16)}), "");
  EXPECT_EQ(Refusal({Group(16, 16, kMaxExtent, kMaxExtent)}), "");
  EXPECT_EQ(Refusal({Group(16, 16, 16), kMaxGroups}), "");
  EXPECT_THAT(Refusal({Group(kMaxExtent + 1, 16, 16)}), HasSubstr("M (1073741825) is above the limit"));
  EXPECT_THAT(Refusal({Group(16, kMaxExtent + 1, 16)}), HasSubstr("N (1073741825) is above the limit"));
  EXPECT_THAT(Refusal({Group(16, 16, kMaxExtent + 1)}), HasSubstr("K (1073741825) is above the limit"));
  EXPECT_THAT(Refusal({Group(16, 16, 16, kMaxExtent + 1)}), HasSubstr("k_batch (1073741825) is above the limit"));
  EXPECT_THAT(Refusal({Group(16, 16, 16), kMaxGroups + 1}), HasSubstr("group_count (1048577) is above the limit"));
  EXPECT_THAT(Refusal({Group(kMaxExtent, 16, kMaxExtent)}), HasSubstr("span more than the limit"));
}

TEST(Limits, AnInt32SumCannotWrap) {
  using Problem = GemmProblem<AnyTarget, std::int8_t, std::int8_t, std::int32_t, TileShape{{16, 16, 64}, {1, 1, 1}}>;
  using Kernel = GemmKernel<GemmTile1DPartitioner<Problem>, MemPipeline<Problem>, Default2DEpilogue<Problem>>;
  const auto check = [](std::int64_t k) {
    return Kernel::IsSupportedArgument(GemmHostArgs{&somewhere, &somewhere, &somewhere, 0, 1, 1, k});
  };
  EXPECT_TRUE(check(131071));
  EXPECT_EQ(check(131072).message(), "K of an int32 sum (131072) is above the limit of 131071");
}

TEST(Limits, PartialSumsHaveOne) {
  using Sliced = Gemm::Kernel<3>;
  const StackedGemmHostArgs stack{Group(1 << 20, 1 << 20, 2048, 16)};
  EXPECT_TRUE(Sliced::IsSupportedArgument(stack));
  const StackedGemmHostArgs padded{Group(16, 1 << 16, 1 << 20, 4096), 1 << 20, somewhere.data()};
  EXPECT_THAT(Sliced::IsSupportedArgument(padded).message(), HasSubstr("partials above the limit"));
  EXPECT_EQ(Sliced::GetWorkSpaceSize(padded), 0U);
}

TEST(Limits, AHostTensorPastThemAllocatesNothing) {
  EXPECT_THROW(HostTensor(kFp16, kMaxExtent, kMaxExtent), std::invalid_argument);
  EXPECT_THROW(HostTensor(kFp16, -1, 4), std::invalid_argument);
  EXPECT_THROW(HostTensor(kFp16, 4, 4, kRowMajor, std::numeric_limits<std::int64_t>::max()), std::invalid_argument);
}

template <class Kernel, class Groups>
void IsSizedWithinReasonOrRefused(const Groups& groups) {
  RC_ASSERT(Kernel::GetWorkSpaceSize(groups) <= std::size_t{2} * kMaxOperandBytes);
  RC_ASSERT(Kernel::GridSize(groups) >= 0);
  const Status status = Kernel::IsSupportedArgument(groups);
  RC_ASSERT(status.message().empty() == (status.code() == StatusCode::kOk));
  static_cast<void>(Kernel::MakeKargs(groups));
}

RC_GTEST_PROP(Limits, NoArgumentsOfAProductOverflow, ()) {
  for (int round = 0; round < 20; ++round) {
    StackedGemmHostArgs stack{Group(32, 256, 256, Between(0, 2)), 2, nullptr, nullptr, 8192, 65536, 8192, 64, 4};
    QuantGroupedGemmHostArgs& g = stack.gemm;
    const std::int32_t* none = nullptr;
    *std::array{&none, &stack.offsets, &stack.counts, &stack.blocks.groups}[Between(0, 3)] = somewhere.data();
    SpoilSome({&g.M, &g.N, &g.K, &g.k_batch, &g.stride_A, &g.stride_B, &g.stride_E, &g.stride_AQ, &g.stride_BQ,
               &g.skip_K, &stack.group_count, &stack.blocks.rows, &*stack.group_stride_A, &*stack.group_stride_B,
               &*stack.group_stride_E, &*stack.group_stride_AQ, &*stack.group_stride_BQ});
    if (Between(0, 1) == 0)
      stack = {g, stack.group_count, stack.offsets, stack.counts, {}, {}, {}, {}, {}, stack.blocks};
    IsSizedWithinReasonOrRefused<Gemm::Kernel<0>>(stack);
    IsSizedWithinReasonOrRefused<Gemm::Kernel<3>>(stack);
    IsSizedWithinReasonOrRefused<Gemm::Kernel<3>>(std::vector(3, g));
    Refusal(stack);

    g.ids = {somewhere.data(), 64, 2, 1};
    g.skip_K = 0;
    g.aq_ptr = nullptr;
    if (Between(0, 1) == 0) SpoilSome({&g.ids.count, &g.ids.per_row_A, &g.ids.per_row_E, &g.fusion.skip_N});
    IsSizedWithinReasonOrRefused<FusedKernel>(stack);
  }
}

RC_GTEST_PROP(Limits, NoSizesOfALayerOverflow, ()) {
  for (int round = 0; round < 20; ++round) {
    FusedMoeArgs args{.routing = {nullptr, nullptr, 64, 2, 8}, .hidden = 256, .intermediate = 128};
    SpoilSome({&args.routing.tokens, &args.routing.top_k, &args.routing.experts, &args.hidden, &args.intermediate,
               &args.shard_start.emplace(), &args.max_workspace_bytes});
    RC_ASSERT(Layer::GetWorkSpaceSize(args) <= std::size_t{kMaxOperandBytes});
  }
}

}  // namespace
}  // namespace quilt::test
