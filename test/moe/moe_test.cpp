// FusedMoe as a server calls it. The Python tests have its formats, and the shapes of real models.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/experiment.hpp"
#if QUILT_TEST_GPU
#include "support/graph.hpp"
#endif

namespace quilt::test {
namespace {

using ::testing::HasSubstr;

// Two experts, all of whose weights are 1, and tokens of 1 / 4. So a gate and an up are 32, each activation is 1024,
// and one contribution is 128 * 1024 times its routing weight and w2's scale, which is 2^-17 (expert + 1).
class Moe : public ::testing::Test {
 protected:
  using Layer = FusedMoe<AnyTarget, Bf16, Fp8<AnyTarget>, kBlocks.b>;
  static constexpr int kMostTokens = 4096;
  static constexpr DataType kFp8 = kDataTypeOf<Fp8<AnyTarget>>;

  void SetUp() override {
    if (const Status status = AnyTarget::CheckDevice(); !status) GTEST_SKIP() << status;
  }

  FusedMoeArgs Args(std::int64_t tokens) const {
    return {x_.data(),
            out_.data(),
            {ids_.data(), weights_.data<float>(), tokens, 2, 2},
            128,
            128,
            {w_.data(), w13_scales_.data()},
            {w_.data(), w2_scales_.data()}};
  }

  // Also makes the output and the workspace dirty.
  void Route(const std::vector<std::int32_t>& ids) {
    ids_.Write(ids);
    out_.Write(HostTensor(kBf16, kMostTokens, 128));
    workspace.Write(std::vector<std::uint8_t>(workspace.size(), 0xFF));
  }

  // The one value of each of the first rows, with -1 for a row that was not written.
  std::vector<double> Results(int tokens) const {
    HostTensor out(kBf16, tokens, 128);
    out_.Read(out);
    std::vector<double> results;
    for (int token = 0; token < tokens; ++token) {
      EXPECT_TRUE(std::equal(out.At(token, 1), out.At(token, 128), out.At(token, 0)));
      results.push_back(std::isnan(out(token, 0)) ? -1 : out(token, 0));
    }
    return results;
  }

 private:
  Buffer x_{HostTensor(kBf16, kMostTokens, 128).FillUniform(0.25, 0.25, 0)};
  Buffer out_{HostTensor(kBf16, kMostTokens, 128)};
  Buffer ids_{std::vector<std::int32_t>(std::size_t{2} * kMostTokens)};
  Buffer weights_{
      HostTensor(kFloat32, kMostTokens, 2).Fill([](auto /*token*/, auto choice) { return 1 + 9 * choice; })};
  Buffer w_{HostTensor(kFp8, 512, 128).FillIntegers(1, 1, 0)};
  Buffer w13_scales_{std::vector<float>(4, 1)};
  Buffer w2_scales_{std::vector<float>{0x1p-17F, 0x1p-16F}};

 protected:
  Buffer workspace{Layer::GetWorkSpaceSize(Args(kMostTokens))};
};

TEST_F(Moe, IdsThatMeanSkipLeaveOneContributionToEachToken) {
  Route({0, -1, 2, 1});
  ASSERT_TRUE(Layer::Launch(Args(2), workspace));
  EXPECT_THAT(Results(3), ::testing::ElementsAre(1, 20, -1));
}

TEST_F(Moe, TokensRoutedNowhereGetZerosWhateverTheirIds) {
  Route({-1, 2, 3, -2, 0x7FFFFFFF, 1 << 30, 1, 1});
  ASSERT_TRUE(Layer::Launch(Args(4), workspace, {}, {.launch = {.max_workgroups = 1}}));
  EXPECT_THAT(Results(4), ::testing::ElementsAre(0, 0, 0, 22));
}

TEST_F(Moe, NoTokensWriteNothingAndNoExpertsGiveZeros) {
  Route({0, 1});
  ASSERT_TRUE(Layer::Launch(Args(0), {}));
  EXPECT_THAT(Results(1), ::testing::ElementsAre(-1));
  for (int empty = 0; empty < 3; ++empty) {
    Route({0, 1});
    FusedMoeArgs args = Args(1);
    *std::array{&args.routing.experts, &args.routing.top_k, &args.intermediate}[empty] = 0;
    ASSERT_TRUE(Layer::Launch(args, workspace));
    EXPECT_THAT(Results(1), ::testing::ElementsAre(0));
  }
}

TEST_F(Moe, ARefusalNamesItsCauseAndWritesNothing) {
  Route({0, 1});
  const auto refusal = [&](auto edit) {
    FusedMoeArgs args = Args(1);
    edit(args);
    return Layer::Launch(args, workspace).message();
  };
  EXPECT_EQ(refusal([](auto& args) { args.w2.scales = nullptr; }), "w2: bq_ptr is null");
  EXPECT_EQ(refusal([](auto& args) { args.w13.stride = 96; }), "w13: stride_B (96) is less than K (128)");
  EXPECT_EQ(refusal([](auto& args) { args.stride_out = 96; }), "stride_out (96) is less than its rows' length (128)");
  EXPECT_EQ(refusal([](auto& args) { args.routing.topk_weights = nullptr; }), "topk_weights is null");
  EXPECT_EQ(refusal([](auto& args) { args.routing.global_experts = 4; }), "expert_map is null");
  EXPECT_EQ(refusal([](auto& args) { args.routing.top_k = 1025; }), "top_k (1025) is above the limit of 1024");
  EXPECT_EQ(refusal([](auto& args) { args.parameters.limit = -1; }),
            "parameters.limit must be finite and not negative");
  EXPECT_EQ(refusal([](auto& args) { args.parameters.alpha = NAN; }), "parameters.alpha must be finite");
  EXPECT_EQ(refusal([](auto& args) { args.activation = static_cast<Activation>(args.hidden); }),
            "activation (128) is not an Activation");
  EXPECT_THAT(refusal([](auto& args) { args.activation = Activation::kClampedSilu, args.parameters.limit = 1; }),
              HasSubstr("has its own parameters"));
  EXPECT_EQ(refusal([](auto& args) { args.x = args.out, args.summed = false; }), "out overlaps x, and summed is off");
  EXPECT_THAT(refusal([](auto& args) { args.routing.tokens = 1 << 20; }), HasSubstr("smaller than GetWorkSpaceSize"));
  EXPECT_THAT(Results(1), ::testing::ElementsAre(-1));
  std::vector<std::uint8_t> bytes(workspace.size());
  workspace.Read(bytes);
  EXPECT_EQ(std::ranges::count(bytes, 0xFF), std::ssize(bytes));
}

TEST_F(Moe, WeightsWithTwoReadingsAreRefusedUntilOneIsNamed) {
  Route({0, 1});
  FusedMoeArgs args = Args(1);
  args.intermediate = 96;
  EXPECT_THAT(Layer::Launch(args, workspace).message(), HasSubstr("give shard_start"));
  args.shard_start = 0;
  EXPECT_THAT(Layer::Launch(args, workspace).message(), HasSubstr("give w13_blocks"));
  args.w13_blocks = GateUpBlocks::kJoint;
  args.shard_start = 96;
  EXPECT_THAT(Layer::Launch(args, workspace).message(), HasSubstr("cannot be a shard that starts inside a block"));
  args.shard_start = 384;
  args.w2.bias = args.x;
  EXPECT_THAT(Layer::Launch(args, workspace).message(), HasSubstr("w2.bias would count once for each shard"));
  EXPECT_THAT(Results(1), ::testing::ElementsAre(-1));
  args.w2.bias = nullptr;
  for (const GateUpBlocks blocks : {GateUpBlocks::kSeparate, GateUpBlocks::kJoint}) {
    Route({0, 1});
    args.w13_blocks = blocks;
    ASSERT_TRUE(Layer::Launch(args, workspace));
    EXPECT_THAT(Results(1), ::testing::ElementsAre(21 * 0.75));
  }
}

TEST_F(Moe, TokensThatDoNotFitTheWorkspaceGoInChunks) {
  Route({0, 1, 1, 0, -1, 0, 1, 1, 2, 2, 0, 0, 1, -1});
  FusedMoeArgs args = Args(7);
  args.max_workspace_bytes = static_cast<std::int64_t>(Layer::GetWorkSpaceSize(Args(2)));
  const Buffer small(Layer::GetWorkSpaceSize(args));
  ASSERT_LE(small.size(), args.max_workspace_bytes);
  ASSERT_LT(small.size(), Layer::GetWorkSpaceSize(Args(7)));
  ASSERT_TRUE(Layer::Launch(args, small));
  EXPECT_THAT(Results(8), ::testing::ElementsAre(21, 12, 10, 22, 0, 11, 2, -1));
  args.max_workspace_bytes = 100;
  EXPECT_EQ(Layer::Launch(args, small).message(), "max_workspace_bytes (100) is too little for one token");
}

TEST_F(Moe, TheWorkspaceStopsGrowingAtTwoGibibytes) {
  const auto bytes = [](std::int64_t tokens) {
    return Layer::GetWorkSpaceSize(
        {.routing = {.tokens = tokens, .top_k = 8, .experts = 32}, .hidden = 7168, .intermediate = 2048});
  };
  EXPECT_LE(bytes(262144), std::size_t{1} << 31);
  EXPECT_GT(bytes(262144), std::size_t{1} << 30);
  EXPECT_EQ(bytes(262144), bytes(1 << 20));
}

TEST_F(Moe, TheWorkspaceIsLinearInSlotsWithNoPaddingForExperts) {
  const auto bytes = [&](std::int64_t tokens, std::int64_t experts) {
    FusedMoeArgs args{
        .routing = {.tokens = tokens, .top_k = 8, .experts = experts}, .hidden = 2048, .intermediate = 768};
    return Layer::GetWorkSpaceSize(args);
  };
  // A slot has a row of results, one of activations, the scales of both products' inputs, its row and its id.
  constexpr std::size_t kSlot = 2 * 2048 + 768 + 4 * (16 + 6) + 4 + 4;
  EXPECT_EQ(bytes(2048, 128) - bytes(1024, 128), kSlot * 8 * 1024);
  EXPECT_LE(bytes(1024, 512) - bytes(1024, 128), 256 * (512 - 128));
}

#if QUILT_TEST_GPU

TEST_F(Moe, AGraphReplaysWithNewRoutingAfterALargerEagerCall) {
  const Graph graph([&](Stream stream) { return Layer::Launch(Args(2), workspace, stream); });
  ASSERT_TRUE(Layer::Launch(Args(kMostTokens), workspace));
  for (const auto& [ids, results] : std::vector<std::pair<std::vector<std::int32_t>, std::vector<double>>>{
           {{0, 1, 1, 0}, {21, 12}}, {{-1, -1, 2, 2}, {0, 0}}, {{1, 1, -1, 0}, {22, 10}}}) {
    Route(ids);
    graph.Replay();
    EXPECT_EQ(Results(2), results);
  }
}

#endif

}  // namespace
}  // namespace quilt::test
