// Four-bit operands, their zero points and their scales. composition_test.cpp also runs these kernels.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

using Int4Weights = SubjectTest;
INSTANTIATE_TEST_SUITE_P(, Int4Weights, ::testing::Range<int>(kFirstInt4, kFirstMx));

TEST_P(Int4Weights, EveryBlockAndTypeOfScaleIsExactWithAndWithoutZeroPoints) {
  int turn = 0;
  for (const int block : {32, 64, 128, 256, kWhole}) {
    for (const bool zero_points : {true, false}) {
      const DataType type = std::array{kFloat32, kFp16, kBf16}[turn++ % 3];
      if (block < subject.format.quant.b.k || SizeOf(type) > SizeOf(subject.format.quant.b.type)) continue;
      EXPECT_TRUE(Multiplies(
          subject, {{5, 40, 544}, {17, 40, 544}},
          {.transposed_scales = turn % 4 < 2, .weight_scales = {1, block, type}, .zero_points = zero_points}))
          << block << " " << NameOf(type);
    }
  }
}

TEST_P(Int4Weights, ScalesMayHaveAStrideThatTheirWeightsCouldNot) {
  Experiment experiment(subject, {{3, 40, 256}},
                        {.padding = 16, .transposed_scales = true, .weight_scales = {1, 128, kFp16}});
  Operands& operands = experiment.operands[0];
  operands.bq = HostTensor(kFp16, 2, 40, kRowMajor, 44).FillIntegers(1, 2, 1);
  operands.bz = HostTensor(kInt8, 2, 40, kRowMajor, 44).FillIntegers(-8, 7, 2);
  experiment.Upload();
  EXPECT_TRUE(experiment.Run());
}

TEST_P(Int4Weights, Float32ScalesKeepAllTheirBitsOrAreRefused) {
  Experiment experiment(subject, {{3, 24, 256}}, {.values = Values::kRandom, .weight_scales = {1, 128, kFloat32}});
  if (subject.format.quant.b.type == kFloat32) {
    EXPECT_TRUE(experiment.Run());
  } else {
    EXPECT_EQ(experiment.Launch().message(), "group 0: block_BQ is float32, but the kernel's scales have 16 bits");
  }
}

TEST_P(Int4Weights, EveryCodeWithEveryZeroPointAtEveryPlace) {
  Experiment experiment(subject, {{32, 256, 32}}, {.values = Values::kOnes});
  Operands& operands = experiment.operands[0];
  operands.a.Fill([](std::int64_t m, std::int64_t k) { return m == k ? 1 : 0; });
  operands.b.Fill([](std::int64_t k, std::int64_t n) { return static_cast<double>((k + n) % 16 - 8); });
  operands.bz.Fill([](std::int64_t, std::int64_t n) { return static_cast<double>((n >> 4) - 8); });
  experiment.Upload();
  EXPECT_TRUE(experiment.Run());
  EXPECT_EQ(experiment.Output()(15, 0), 15);
  EXPECT_EQ(experiment.Output()(0, 240), -15);
}

TEST_P(Int4Weights, ScalesThatTheKernelCannotTakeAreRefused) {
  Experiment experiment(subject, {{3, 16, 256}});
  experiment.list[0].block_BQ = {1, 16, kFp16};
  EXPECT_EQ(experiment.Launch().message(),
            detail::Concat("group 0: block_BQ.k (16) is not a power of two times the kernel's (",
                           subject.format.quant.b.k, ")"));
  experiment.list[0].block_BQ = {1, 128, kE8m0};
  EXPECT_EQ(experiment.Launch().message(), "group 0: block_BQ must span 1 column, and be float32, fp16 or bf16");
  experiment.list[0].block_BQ = {};
  experiment.list[0].stride_B = 127;
  EXPECT_EQ(experiment.Launch().message(), "group 0: stride_B (127) is less than the bytes of K (128)");
  EXPECT_TRUE(experiment.NothingWasWritten());
}

using MxOperands = SubjectTest;
INSTANTIATE_TEST_SUITE_P(, MxOperands, ::testing::Range<int>(kFirstMx, kFirstPair));

TEST_P(MxOperands, EveryCodeAtEveryPlaceWithScalesFromEndToEnd) {
  Experiment experiment(subject, {{32, 64, 32}}, {.values = Values::kOnes});
  Operands& operands = experiment.operands[0];
  operands.a.Fill([](std::int64_t m, std::int64_t k) { return m == k ? 1 : 0; });
  operands.b.Fill([](std::int64_t k, std::int64_t n) { return detail::DecodeNibble(kFp4, (k + n) % 16); });
  operands.bq.Fill([](std::int64_t, std::int64_t n) { return std::exp2(std::array{-127, -20, 20, 125}[n / 16]); });
  experiment.Upload();
  EXPECT_TRUE(experiment.Run());
  EXPECT_EQ(experiment.Output()(7, 0), 0x6p-127);
  EXPECT_EQ(experiment.Output()(15, 48), -0x6p125);
}

// Scales may be loaded in words, which a column then shares with its neighbours.
TEST_P(MxOperands, AScaleOf255IsNanInItsColumnAloneAndOneOf0IsNotZero) {
  for (const auto& [n, k] : {std::pair(3, 160), {4, 160}, {4, 192}, {4, 224}, {3, 256}}) {
    Experiment experiment(subject, {{2, n, k}}, {.values = Values::kOnes});
    HostTensor& scales = experiment.operands[0].bq;
    *scales.At(0, 1) = std::byte{255};
    for (int block = 0; block < k / 32; ++block) *scales.At(block, 2) = std::byte{0};
    experiment.Upload();
    ASSERT_TRUE(experiment.Launch());
    const HostTensor e = experiment.Output();
    EXPECT_EQ(e(1, 0), k);
    EXPECT_TRUE(std::isnan(e(1, 1)));
    EXPECT_EQ(e(1, 2), std::ldexp(k, -127));
  }
}

TEST_P(MxOperands, TheLargestScaleIsExact) {
  Experiment experiment(subject, {{1, 4, 32}}, {.values = Values::kOnes});
  Operands& operands = experiment.operands[0];
  operands.a.Fill([](std::int64_t, std::int64_t k) { return k == 0 ? 1 : 0; });
  operands.b.Fill([](std::int64_t, std::int64_t n) { return -0.5 * static_cast<double>(n); });
  operands.bq.Fill([](std::int64_t, std::int64_t) { return 0x1p127; });
  experiment.Upload();
  ASSERT_TRUE(experiment.Launch());
  for (int n = 0; n < 4; ++n) EXPECT_EQ(experiment.Output()(0, n), -0x1p126 * n);
}

TEST_P(MxOperands, ZeroPointsAreRefused) {
  Experiment experiment(subject, {{2, 3, 64}});
  experiment.list[0].bz_ptr = experiment.list[0].bq_ptr;
  EXPECT_TRUE(experiment.Launch().message().starts_with("group 0: bz_ptr needs a 16-bit A, and an int4 B"));
}

TEST(FourBitTensor, RoundsToTheNearestValueAndPacksEvenElementsLow) {
  constexpr std::array kValues = {0.25, 0.75, 2.4, 5.0, -100.0, 0.26, 3.5};
  constexpr std::array kRounded = {0.0, 1.0, 2.0, 4.0, -6.0, 0.5, 4.0};
  HostTensor tensor(kFp4, 2, 7);
  tensor.Fill([&](std::int64_t, std::int64_t k) { return kValues[k]; });
  for (int k = 0; k < 7; ++k) EXPECT_EQ(tensor(1, k), kRounded[k]);
  EXPECT_EQ(tensor.stride(), 4);
  EXPECT_EQ(*tensor.At(1, 0), std::byte{0x20});
}

}  // namespace
}  // namespace quilt::test
