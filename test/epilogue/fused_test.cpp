// The row layouts and FusedEpilogue, with every pipeline and on every chip.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>

#include "support/fused_case.hpp"
#include "support/kernels.hpp"

namespace quilt::test {
namespace {

using ::testing::HasSubstr;

struct OwnGate {
  QUILT_DEVICE float operator()(float gate, float up) const { return gate - up / 2; }
};

struct FusedConfig {
  Chip chip;
  Pipe pipe;
  DataType a;
  DataType b;
  DataType c;
  DataType stored;
  QuantType quant;
  TileShape shape;
  GemmOptions options;
  bool own_gate = false;
  bool fused = true;
};

constexpr GemmOptions kGated = {.gated = true};
constexpr GemmOptions kGathered = {.gather_a = true};
constexpr GemmOptions kBoth = {.gather_a = true, .gated = true};
constexpr auto kFusedConfigs = std::to_array<FusedConfig>({
    {kGfx942, kCompV3, kFp8Ocp, kFp8Ocp, kFloat32, kFp8Ocp, kBlocks, {{32, 256, 64}, {1, 4, 1}}, kBoth},
    {kGfx90a, kCompV3, kFp8Ocp, kFp8Ocp, kBf16, kFp8Ocp, QuantType::RowColQuant, {{32, 128, 64}, {2, 2, 1}}, kGathered},
    {kGfx950,
     kCompV4,
     kBf16,
     kBf16,
     kFloat32,
     kFloat32,
     {},
     {{32, 64, 128}, {1, 2, 2}},
     {.store = kAtomicAdd, .gather_a = true}},
    {kGfx1100, kMem, kFp8Ocp, kFp8Ocp, kFloat32, kFloat32, QuantType::TensorQuant, {{16, 96, 64}, {1, 3, 1}}, kGated},
    {kGfx1201, kPingPong, kFp16, kInt4, kFp16, kBf16, kInt4Usual, {{32, 64, 128}, {2, 2, 1}}, kBoth},
    {kSm90, kSpecialized, kFp8Ocp, kFp8Ocp, kBf16, kFp8Ocp, kBlocks, {{64, 256, 128}, {4, 2, 1}}, kBoth},
    {kSm90,
     kSpecialized,
     kBf16,
     kFp4,
     kFloat32,
     kFloat32,
     QuantType::BQuantMx,
     {{64, 128, 128}, {1, 8, 1}},
     kBoth,
     true},
    {kSm90, kSpecialized, kFp16, kFp16, kFloat32, kFloat32, {}, {{128, 64, 64}, {4, 2, 1}}, {}},
    {kSm90, kSpecialized, kBf16, kBf16, kFloat32, kFloat32, {}, {{64, 256, 64}, {4, 2, 1}}, {}, false, false},
    {kSm90, kSpecialized, kBf16, kBf16, kFloat32, kBf16, {}, {{64, 128, 64}, {4, 2, 1}}, kGated},
    {kSm90,
     kSpecialized,
     kBf16,
     kBf16,
     kFloat32,
     kBf16,
     {},
     {{64, 128, 64}, {4, 2, 1}},
     {.gated = true, .aligned = false}},
});

template <int kIndex>
Subject Make() {
  constexpr FusedConfig kConfig = kFusedConfigs[kIndex];
  using T = TargetFor<kConfig.chip>;
  Subject subject;
  if constexpr (kConfig.pipe != kSpecialized || T::kHasTma) {
    using Problem =
        GemmProblem<T, ElementOf<Flavour(kConfig.a, T::kFnuz, false)>, ElementOf<Flavour(kConfig.b, T::kFnuz, false)>,
                    ElementOf<kConfig.c>, kConfig.shape, kConfig.options>;
    using Fused = FusedEpilogue<Problem, ElementOf<Flavour(kConfig.stored, T::kFnuz, false)>, PassThrough,
                                std::conditional_t<kConfig.own_gate, OwnGate, GroupActivation>>;
    Register<QuantGroupedGemmKernel<StreamKTilePartitioner<Problem, GemmTile1DPartitioner<Problem>, 128>,
                                    PipelineFor<Problem, kConfig.pipe>,
                                    std::conditional_t<kConfig.fused, Fused, CShuffleEpilogue<Problem>>, kConfig.quant>,
             kOffsets>(subject, 3);
  } else {
    subject.absent = kNoHopper;
  }
  return subject;
}

const Subject& FusedSubject(int index) {
  static const std::array kSubjects = {Make<0>(), Make<1>(), Make<2>(), Make<3>(), Make<4>(), Make<5>(),
                                       Make<6>(), Make<7>(), Make<8>(), Make<9>(), Make<10>()};
  static_assert(std::tuple_size_v<decltype(kSubjects)> == kFusedConfigs.size());
  return kSubjects[index];
}

class Fused : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (const std::string reason = WhyNot(FusedSubject(GetParam())); !reason.empty()) GTEST_SKIP() << reason;
  }
  static ::testing::AssertionResult Works(const FusedCase& the_case) {
    return Fuses(FusedSubject(GetParam()), the_case, kFusedConfigs[GetParam()].own_gate);
  }
};

INSTANTIATE_TEST_SUITE_P(, Fused, ::testing::Range<int>(0, kFusedConfigs.size()));

TEST_P(Fused, EveryRowLayoutWritesOnlyItsRows) {
  for (const Rows layout : {Rows::kOffsets, Rows::kMasked, Rows::kContiguous, Rows::kIndexed}) {
    EXPECT_TRUE(Works({.layout = layout, .n = 80, .k = 128})) << static_cast<int>(layout);
    EXPECT_TRUE(Works(
        {.layout = layout, .n = 64, .block_rows = 128, .k_batch = 2, .bias = true, .weights = true, .scatter = true}))
        << static_cast<int>(layout);
  }
}

TEST_P(Fused, PaddingAmidAGroupIsNotWritten) {
  EXPECT_TRUE(Works({.layout = Rows::kContiguous, .n = 16, .k = 32, .holes = true}));
  EXPECT_TRUE(Works({.layout = Rows::kOffsets, .n = 16, .k = 32, .scatter = true, .holes = true}));
}

TEST_P(Fused, AGroupMaySpanMoreBlocksThanAWaveHasLanes) {
  EXPECT_TRUE(Works({.layout = Rows::kIndexed, .rows = {16, 1100, 33}, .n = 16, .k = 32}));
}

TEST_P(Fused, EveryActivationTakesHalvesOrPairs) {
  for (int i = 0; i < 4; ++i)
    EXPECT_TRUE(
        Works({.rows = {5, 2}, .bias = i < 2, .interleaved = i % 2 == 1, .activation = static_cast<Activation>(i)}))
        << i;
}

// The first 256 columns are whole tiles, for which these two gates have loops of their own.
TEST_P(Fused, TheUsualGatesHeedEveryOption) {
  const std::vector<int> rows = {9, 2};
  EXPECT_TRUE(Works({.layout = Rows::kContiguous, .rows = rows, .k = 32, .holes = true}));
  EXPECT_TRUE(Works({.rows = rows, .k = 32, .weights = true}));
  EXPECT_TRUE(Works({.rows = rows, .k = 32, .scatter = true}));
  EXPECT_TRUE(Works({.rows = rows, .k = 32, .interleaved = true}));
  for (const bool interleaved : {false, true})
    EXPECT_TRUE(Works(
        {.rows = rows, .k = 32, .bias = true, .interleaved = interleaved, .activation = Activation::kClampedSilu}));
}

TEST_P(Fused, RaggedColumnsAndSharedTilesAreRight) {
  for (const bool interleaved : {false, true})
    EXPECT_TRUE(Works({.rows = {1, 19},
                       .n = 266,
                       .k = 512,
                       .k_batch = 0,
                       .weights = true,
                       .interleaved = interleaved,
                       .max_workgroups = 3}));
}

TEST_P(Fused, AShardMayStartInsideAScaleBlock) {
  for (const bool interleaved : {false, true}) {
    EXPECT_TRUE(Works({.rows = {4, 2},
                       .n = 2 * (96 + 96),
                       .k = 64 + 192,
                       .bias = true,
                       .interleaved = interleaved,
                       .skip_n = 2 * 96,
                       .skip_k = 64}));
    EXPECT_TRUE(Works({.rows = {3},
                       .n = 2 * (13 + 120),
                       .k = 104 + 56,
                       .k_batch = 2,
                       .interleaved = interleaved,
                       .skip_n = 2 * 13,
                       .skip_k = 104}));
  }
  // B starts and ends inside chunks, in one step and in several.
  for (const auto& [skip, k] : {std::pair(5, 27), {3, 9}, {77, 301}, {200, 256}})
    EXPECT_TRUE(Works({.rows = {3, 2}, .n = 32, .k = k, .skip_k = skip})) << skip;
}

TEST(FusedArguments, ARefusalNamesTheFieldAndWritesNothing) {
  const Subject& subject = FusedSubject(0);
  if (const std::string reason = WhyNot(subject); !reason.empty()) GTEST_SKIP() << reason;
  const auto refusal = [&](const std::function<void(StackedGemmHostArgs&)>& edit) {
    return std::string(Fuses(subject, {.layout = Rows::kIndexed, .rows = {2}, .edit = edit}).message());
  };
  EXPECT_THAT(refusal([](auto& s) { s.gemm.ids.ptr = nullptr; }), HasSubstr("ids.ptr is null"));
  EXPECT_THAT(refusal([](auto& s) { s.gemm.ids.per_row_A = 0; }), HasSubstr("ids.per_row_A (0) is less than 1"));
  EXPECT_THAT(refusal([](auto& s) { s.gemm.ids.per_row_E = 2; }), HasSubstr("needs StoreMode::kAtomicAdd"));
  EXPECT_THAT(refusal([](auto& s) { s.gemm.fusion.eq_ptr = nullptr; }), HasSubstr("fusion.eq_ptr is null"));
  EXPECT_THAT(refusal([](auto& s) { s.gemm.N = 33; }), HasSubstr("must be even"));
  EXPECT_THAT(refusal([](auto& s) { s.gemm.skip_K = s.gemm.K; }), HasSubstr("skip_K (256) is above the limit of 255"));
  EXPECT_THAT(refusal([](auto& s) { s.blocks.rows = 24; }), HasSubstr("blocks.rows (24) is not a multiple of 16"));
  EXPECT_THAT(refusal([](auto& s) { s.offsets = s.blocks.groups; }), HasSubstr("blocks is given beside offsets"));
}

TEST(FusedArguments, AKernelRefusesStepsThatItLacks) {
  const Subject& subject = SubjectAt(kFirstMain);
  if (const std::string reason = WhyNot(subject); !reason.empty()) GTEST_SKIP() << reason;
  const auto refusal = [&](const std::function<void(StackedGemmHostArgs&)>& edit) {
    return std::string(Fuses(subject, {.rows = {2}, .edit = edit}).message());
  };
  EXPECT_EQ(refusal([](auto& s) { s.gemm.fusion.bias_ptr = s.gemm.b_ptr; }), "fusion.bias_ptr needs FusedEpilogue");
  EXPECT_EQ(refusal([](auto& s) { s.gemm.fusion.interleaved = true; }), "fusion.interleaved needs a gated kernel");
}

}  // namespace
}  // namespace quilt::test
