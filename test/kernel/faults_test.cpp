// Inputs of the kinds that have broken other libraries. Those that need graphs or streams are in graph_test.cpp.
#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

constexpr Conditions kOnes{.values = Values::kOnes};

template <class Index>
using Faults = KernelTest<Index>;
using Main = ConfigRange<kFirstMain, kMainSpecialized + 1>;
TYPED_TEST_SUITE(Faults, Main);

TYPED_TEST(Faults, EmptyGroupsMayHaveNullPointers) {
  Experiment experiment(this->subject, {{0}, {1}, {0}, {1}, {0}}, kOnes);
  for (const int g : {0, 2, 4}) experiment.list[g] = QuantGroupedGemmHostArgs{.N = 128, .K = 128};
  ASSERT_TRUE(experiment.Run());
  EXPECT_TRUE(AllAre(experiment.Output(1), 128));
  EXPECT_TRUE(AllAre(experiment.Output(3), 128));
}

TYPED_TEST(Faults, NothingToDoSucceedsAndWritesNothing) {
  for (const Groups groups : {kList, kOffsets, kCounts}) {
    EXPECT_TRUE(Experiment(this->subject, {{0}, {0}}, {.groups = groups}).Run());
    EXPECT_TRUE(Experiment(this->subject, {}, {.groups = groups}).Run());
  }
  Experiment known_only_to_the_device(this->subject, {{4}, {4}}, {.groups = kOffsets});
  known_only_to_the_device.table = {0, 0};
  known_only_to_the_device.Upload();
  EXPECT_TRUE(known_only_to_the_device.Launch());
  EXPECT_TRUE(known_only_to_the_device.NothingWasWritten());
}

TYPED_TEST(Faults, GroupWithZeroKIsWrittenAsZeros) {
  Experiment experiment(this->subject, {{16, 16, 128}, {16, 16, 0}, {16, 16, 128}},
                        {.values = Values::kOnes, .launch = {.max_workgroups = 1}});
  ASSERT_TRUE(experiment.Run());
  EXPECT_TRUE(AllAre(experiment.Output(1), 0));
  EXPECT_TRUE(AllAre(experiment.Output(2), 128));
}

TYPED_TEST(Faults, StridesOfTwoToTheThirtyReachTheLastRow) {
  constexpr std::int64_t kStride = std::int64_t{1} << 30;
  constexpr std::int64_t kLast = 5;
  Experiment experiment(this->subject, {{kLast + 1}}, kOnes);
  const Buffer a(kLast * kStride + 128);
  const Buffer e((kLast * kStride + 128) * sizeof(Bf16));
  for (std::int64_t row = 0; row <= kLast; ++row) {
    const auto ones = HostTensor(this->subject.format.a, 1, 128).Fill([&](auto, auto) { return row + 1; });
    ASSERT_TRUE(AnyTarget::Copy(a.data<std::byte>() + row * kStride, ones.data(), 128));
  }
  QuantGroupedGemmHostArgs& group = experiment.list[0];
  group.a_ptr = a.data();
  group.e_ptr = e.data();
  group.stride_A = group.stride_E = kStride;
  ASSERT_TRUE(experiment.Launch());
  for (std::int64_t row = 0; row <= kLast; ++row) {
    HostTensor line(kBf16, 1, 128);
    ASSERT_TRUE(AnyTarget::Copy(line.data(), e.data<Bf16>() + row * kStride, 128 * sizeof(Bf16)));
    EXPECT_TRUE(AllAre(line, 128.0 * (row + 1)));
  }
}

TYPED_TEST(Faults, RaggedKIsSummedInFull) {
  Experiment experiment(this->subject, {{1, 128, 129}}, kOnes);
  ASSERT_TRUE(experiment.Run());
  EXPECT_TRUE(AllAre(experiment.Output(), 129));
}

// As in an eighth of a layer of 2880, these rows are whole words long and apart, but not whole chunks.
TYPED_TEST(Faults, RowsOfWholeWordsAreExactAndTheirPaddingStaysOut) {
  for (const int padding : {0, 4})
    EXPECT_TRUE(Multiplies(this->subject, {{5, 40, 360}, {70, 24, 132}}, {.padding = padding}));
}

TYPED_TEST(Faults, NanInThePaddingStaysOutOfTheSum) {
  Experiment experiment(this->subject, {{2, 128, 192}}, {.values = Values::kOnes, .padding = 64});
  ASSERT_EQ(experiment.list[0].stride_A, 256);
  ASSERT_TRUE(experiment.Run());
  EXPECT_TRUE(AllAre(experiment.Output(), 192));
}

TYPED_TEST(Faults, NanInIdleRowsStaysThere) {
  Experiment experiment(this->subject, {{128}, {128}}, {.values = Values::kOnes, .groups = kCounts});
  experiment.table = {1, 0};
  for (int g = 0; g < 2; ++g) {
    const auto live_or_nan = [g](std::int64_t row, std::int64_t) { return g == 0 && row == 0 ? 1 : NAN; };
    experiment.operands[g].a.Fill(live_or_nan);
    experiment.operands[g].aq.Fill(live_or_nan);
  }
  experiment.Upload();
  ASSERT_TRUE(experiment.Run());
  EXPECT_EQ(experiment.Output()(0, 127), 128);
}

TYPED_TEST(Faults, AZeroScaleContributesExactlyZero) {
  Experiment experiment(this->subject, {{2, 128, 384}}, kOnes);
  Operands& operands = experiment.operands[0];
  operands.a.Fill([](std::int64_t, std::int64_t k) { return k < 128 ? 0 : 1; });  // an all-zero block has scale 0
  operands.aq.Fill([](std::int64_t, std::int64_t block) { return block == 0 ? 0 : 1; });
  operands.bq.Set(1, 0, 0);
  experiment.Upload();
  ASSERT_TRUE(experiment.Run());
  EXPECT_TRUE(AllAre(experiment.Output(), 128));
}

TYPED_TEST(Faults, SlicesAreAddedBeforeRounding) {
  for (std::uint32_t seed = 0; seed < 6; ++seed) {
    Experiment experiment(this->subject, {{1, 128, 384, 3}}, {.values = Values::kOnes, .seed = seed});
    experiment.operands[0].a.Fill([](std::int64_t, std::int64_t k) { return k < 128 ? 2 : k % 128 == 0 ? 1 : 0; });
    experiment.Upload();
    ASSERT_TRUE(experiment.Run());
    EXPECT_TRUE(AllAre(experiment.Output(), 258));
  }
}

// In float, (2^24 + 1) - 2^24 is 0 and any other order of the three gives 1.
TYPED_TEST(Faults, SlicesAreAddedInTheirOwnOrder) {
  for (std::uint32_t seed = 0; seed < 6; ++seed) {
    Experiment experiment(this->subject, {{1, 128, 384, 3}}, {.values = Values::kOnes, .seed = seed});
    experiment.operands[0].aq.Fill(
        [](std::int64_t, std::int64_t block) { return std::array{131072.0, 1.0 / 128, -131072.0}[block]; });
    experiment.Upload();
    ASSERT_TRUE(experiment.Launch());
    EXPECT_TRUE(AllAre(experiment.Output(), 0));
  }
}

TYPED_TEST(Faults, StaleCountersDoNotMatter) {
  Experiment experiment(this->subject, {{20, 200, 1024, 4}, {3, 200, 1024, 4}},
                        {.groups = kOffsets, .launch = {.max_workgroups = 3}});
  for (std::uint32_t round = 0; round < 3; ++round) {
    experiment.operands[0].a.FillIntegers(-4, 4, round);
    experiment.Upload();  // also fills the workspace with 0xFF
    EXPECT_TRUE(experiment.Run());
  }
}

// The last is the pattern with which release 0.1.0 marked a counter as cleared.
TYPED_TEST(Faults, NoContentOfTheWorkspaceChangesTheResult) {
  Experiment experiment(this->subject, {{3, 300, 128}, {0, 300, 128}, {20, 300, 128}},
                        {.groups = kOffsets, .launch = {.max_workgroups = 2}});
  for (const std::array<std::uint32_t, 4>& counters :
       {std::array{0U, 0U, 0U, 0U}, {5, 0, 0, 0}, {1000, 0xFFD7A5C3, 0x7FB1E96D, 0xFF8F7F2B}}) {
    ++experiment.schedule;
    experiment.Upload();
    ASSERT_TRUE(
        AnyTarget::Copy(experiment.workspace.data, &counters, std::min(experiment.workspace.bytes, sizeof(counters))));
    EXPECT_TRUE(experiment.Run());
  }
}

TEST(Subjects, OneThatTheBuildLacksFailsItsTest) {
  EXPECT_NONFATAL_FAILURE(WhyNot(Subject{}), "the build lacks a kernel");
}

template <class Index>
using Fp8Codes = KernelTest<Index>;
using Fp8Kernels = ConfigRange<kFirstMain, kDecodedFnuz + 1>;
TYPED_TEST_SUITE(Fp8Codes, Fp8Kernels);

TYPED_TEST(Fp8Codes, EveryCodeMeansWhatItsFlavourSays) {
  Experiment experiment(this->subject, {{256, 16, 16}}, kOnes);
  Operands& operands = experiment.operands[0];
  std::ranges::fill(operands.a, std::byte{0});
  std::ranges::fill(operands.b, std::byte{0x38});
  for (int code = 0; code < 256; ++code) *operands.a.At(code, code % 16) = std::byte(code);
  experiment.Upload();
  ASSERT_TRUE(experiment.Run());
  const HostTensor e = experiment.Output();
  const bool fnuz = this->subject.format.a == kFp8Fnuz;
  EXPECT_EQ(e(0x38, 0), fnuz ? 0.25 : 1);
  EXPECT_TRUE(fnuz ? std::isnan(e(0x80, 0)) : e(0x80, 0) == 0);
  EXPECT_TRUE(fnuz ? e(0x7F, 0) == 120 : std::isnan(e(0x7F, 0)));
}

using ShortSums = KernelTest<ConfigAt<kHopperFloat>>;

TEST_F(ShortSums, ArePromotedEvery128) {
  Experiment experiment(subject, {{1, 8, 4096}}, kOnes);
  experiment.operands[0].a.Set(0, 0, 448);
  for (int n = 0; n < 8; ++n) experiment.operands[0].b.Set(0, n, 448);
  experiment.Upload();
  ASSERT_TRUE(experiment.Launch());
  const Operands& in = experiment.operands[0];
  EXPECT_NEAR(experiment.Output()(0, 0), 204799, 204.799);
  EXPECT_TRUE(ReferenceGemm(in.a, in.b, subject.format.quant, in.aq, in.bq, {.short_fp8_sums = true})
                  .Check(experiment.Output()));
}

using Unpadded = KernelTest<ConfigAt<kUnpadded>>;

TEST_F(Unpadded, RefusesRaggedSizesByName) {
  const auto refusal = [&](Shape shape, Groups groups = kList) {
    Experiment experiment(subject, {shape}, {.groups = groups});
    const Status status = experiment.Launch();
    EXPECT_EQ(status.code(), StatusCode::kUnsupported);
    EXPECT_TRUE(experiment.NothingWasWritten());
    return status.message();
  };
  EXPECT_EQ(refusal({32, 128, 129}), "group 0: K (129) is not a multiple of the tile's (128), and pad_k is off");
  EXPECT_EQ(refusal({512, 1025, 513}), "group 0: N (1025) is not a multiple of the tile's (128), and pad_n is off");
  EXPECT_EQ(refusal({33, 128, 128}), "group 0: M (33) is not a multiple of the tile's (32), and pad_m is off");
  EXPECT_EQ(refusal({32, 128, 256, 2}), "group 0: k_batch (2) is above 1, and split_k is off");
  EXPECT_EQ(refusal({32}, kOffsets), "M of each group is known only to the device, and pad_m is off");
  EXPECT_TRUE(Experiment(subject, {{64, 128, 256}}).Run());
}

using SmallTiles = KernelTest<ConfigAt<kFirstInt4>>;

TEST_F(SmallTiles, ThousandsOfStaleCountersDoNotMatter) {
  EXPECT_TRUE(Multiplies(subject, std::vector(520, Shape{1, 1, 512, 2})));
}

using Biased = KernelTest<ConfigAt<kBiasedAQuant>>;

TEST_F(Biased, GroupWithZeroKGetsItsBias) {
  Experiment experiment(subject, {{16, 16, 128}, {16, 16, 0}, {16, 16, 128}},
                        {.values = Values::kOnes, .launch = {.max_workgroups = 1}});
  ASSERT_TRUE(experiment.Run());
  EXPECT_TRUE(AllAre(experiment.Output(1), 1));
}

// 257 alone would round to 256, and so would 256 + 1.
TEST_F(Biased, RoundsOnceAfterTheOperation) {
  Experiment experiment(subject, {{1, 16, 257}}, kOnes);
  ASSERT_TRUE(experiment.Run());
  EXPECT_TRUE(AllAre(experiment.Output(), 258));
}

}  // namespace
}  // namespace quilt::test
