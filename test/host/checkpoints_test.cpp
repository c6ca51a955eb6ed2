// The readers of four-bit checkpoints: worked values of each format, and inputs that have broken other libraries.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <random>
#include <stdexcept>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

HostTensor Words(std::int64_t rows, std::int64_t columns, std::uint32_t word) {
  return HostTensor(kInt32, rows, columns).Fill([=](auto, auto) { return std::bit_cast<std::int32_t>(word); });
}

// A value for each row.
HostTensor Scales(const std::vector<double>& values, std::int64_t columns = 8) {
  return HostTensor(kFp16, std::ssize(values), columns).Fill([&](auto row, auto) { return values[row]; });
}

std::vector<double> Column(const FourBitWeights& weights) {
  const HostTensor all = weights.Dequantize();
  std::vector<double> column(all.rows());
  for (int k = 0; k < all.rows(); ++k) column[k] = all(k, 0);
  return column;
}

std::vector<double> Row(const FourBitWeights& weights) {
  const HostTensor all = weights.Dequantize();
  std::vector<double> row(all.columns());
  for (int n = 0; n < all.columns(); ++n) row[n] = all(0, n);
  return row;
}

FourBitWeights Gptq(const HostTensor& qweight, const HostTensor& qzeros, const HostTensor& scales,
                    const CheckpointOptions& options = {}) {
  FourBitWeights weights;
  EXPECT_TRUE(FromGptq(qweight, qzeros, scales, weights, options));
  return weights;
}

TEST(Gptq, BothVersionsGiveTheWorkedValues) {
  const auto expected = ElementsAre(-4, -3.5, -3, -2.5, -2, -1.5, -1, -0.5);
  EXPECT_THAT(Column(Gptq(Words(1, 8, 0x76543210), Words(1, 1, 0x77777777), Scales({0.5}))), expected);
  EXPECT_THAT(Column(Gptq(Words(1, 8, 0x76543210), Words(1, 1, 0x88888888), Scales({0.5}), {.version = 2})), expected);
}

TEST(Gptq, AZeroPointOfZeroBorrowsFromItsNeighbourInVersionOne) {
  EXPECT_THAT(Row(Gptq(Words(1, 8, 0), Words(1, 1, 0x777776F7), Scales({-1}), {.version = 1})),
              ElementsAre(8, 0, 8, 8, 8, 8, 8, 8));
}

TEST(Gptq, OnlySymmetricWeightsShowTheirVersion) {
  for (const std::uint32_t eights : {0x77777777U, 0x88888888U})
    EXPECT_EQ(Column(Gptq(Words(1, 8, 0x76543210), Words(1, 1, eights), Scales({0.5})))[0], -4);
  FourBitWeights weights;
  EXPECT_THAT(FromGptq(Words(1, 8, 0), Words(1, 1, 0x88888788), Scales({1}), weights).message(),
              HasSubstr("does not show GPTQ's version"));
}

TEST(Checkpoints, AGroupSizeIsAskedForOnlyIfTheShapesAllowTwo) {
  FourBitWeights weights;
  const auto gptq = [&](int k, const std::vector<double>& scales, std::int64_t group_size = 0) {
    return FromGptq(Words(k / 8, 8, 0x99999999), Words(std::ssize(scales), 1, 0x77777777), Scales(scales), weights,
                    {.group_size = group_size});
  };
  const auto awq = [&](int k) { return FromAwq(Words(k, 1, 0x11111111), Words(2, 1, 0), Scales({1, 2}), weights); };
  const auto first_group = [&] { return std::ranges::count(Column(weights), 1); };
  EXPECT_EQ(gptq(192, {1, 2}).message(),
            "scales has 2 groups for K = 192, which may have 96 or 128 elements; give the checkpoint's group_size");
  EXPECT_THAT(awq(96).message(), HasSubstr("may have 48 or 64 elements"));
  for (const int size : {96, 128}) EXPECT_EQ(gptq(192, {1, 2}, size) ? first_group() : 0, size);
  EXPECT_EQ(gptq(320, {1, 2, 3}) ? first_group() : 0, 128);
  EXPECT_EQ(awq(192) ? first_group() : 0, 96);
}

TEST(Gptq, ActOrderGivesTheWorkedValues) {
  const std::vector g_idx = {1, 0, 0, 1, 0, 1, 1, 0};
  EXPECT_THAT(Column(Gptq(Words(1, 8, 0x76543210), Words(2, 1, 0x77777777), Scales({0.5, 2}), {.g_idx = g_idx})),
              ElementsAre(-16, -3.5, -3, -10, -2, -6, -4, -0.5));
}

TEST(Awq, NibblesHoldEvenColumnsFirst) {
  FourBitWeights weights;
  ASSERT_TRUE(FromAwq(Words(1, 1, 0x75316420), Words(1, 1, 0), Scales({1}), weights));
  EXPECT_THAT(Row(weights), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  ASSERT_TRUE(FromAwq(Words(1, 1, 0), Words(1, 1, 0x75316420), Scales({-1}), weights));
  EXPECT_THAT(Row(weights), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(CompressedTensors, NibblesAreSignedValuesPlusEight) {
  FourBitWeights weights;
  ASSERT_TRUE(FromCompressedTensors(Words(1, 1, 0xC5AF9870), Scales({1}, 1), {}, weights));
  EXPECT_THAT(Column(weights), ElementsAre(-8, -1, 0, 1, 7, 2, -3, 4));
  ASSERT_TRUE(FromCompressedTensors(Words(3, 1, 0x88888888), Scales({-1, -1, -1}, 1), Words(1, 1, 0xC5AF9870), weights,
                                    {.k = 5}));
  EXPECT_THAT(Row(weights), ElementsAre(-8, -1, 0));
  EXPECT_EQ(weights.values.rows(), 5);
}

TEST(Mxfp4, GivesTheWorkedValues) {
  HostTensor blocks(kFp4, 1, 4);
  HostTensor scales(kE8m0, 1, 1);
  std::ranges::copy(std::vector{std::byte{0x72}, std::byte{0x9D}}, blocks.begin());
  *scales.data() = std::byte{124};
  FourBitWeights weights;
  ASSERT_TRUE(FromMxfp4(blocks, scales, weights));
  EXPECT_THAT(Column(weights), ElementsAre(0.125, 0.75, -0.375, -0.0625));
}

TEST(Checkpoints, RefusalsNameTheTensorAndChangeNothing) {
  FourBitWeights weights;
  const HostTensor qweight = Words(1, 8, 0);
  const HostTensor qzeros = Words(1, 1, 0);
  const std::vector g_idx = {0, 0, 0, 1, 0, 0, 0, 0};
  const auto gptq = [&](const auto& packed, const auto& zeros, const auto& scales, const CheckpointOptions& options) {
    return FromGptq(packed, zeros, scales, weights, options).message();
  };
  EXPECT_EQ(gptq(qweight, qzeros, Scales({1}), {.version = 3}), "version (3) must be 1 or 2");
  EXPECT_EQ(gptq(qweight, qzeros, Scales({1}), {.g_idx = g_idx}), "g_idx[3] is 1, but scales has 1 groups");
  EXPECT_EQ(gptq(Words(2, 8, 0), qzeros, Scales({1}), {.g_idx = g_idx}), "the length of g_idx (8) is less than 9");
  EXPECT_EQ(gptq(qweight, Words(2, 1, 0), Scales({1}), {}), "qzeros is 2 x 1, but must be 1 x 1");
  EXPECT_EQ(gptq(Scales({1}), qzeros, Scales({1}), {}), "qweight must be int32, not fp16");
  EXPECT_EQ(gptq(qweight, qzeros, qweight, {}), "scales must be float32, fp16 or bf16, not int32");
  EXPECT_EQ(gptq(qweight, Words(3, 1, 0), Scales({1, 1, 1}), {}), "scales has 3 groups, which does not suit K = 8");
  EXPECT_EQ(FromAwq(qweight, qzeros, Scales({1}), weights).message(), "qweight is 1 x 8, but must be 1 x 1");
  EXPECT_EQ(FromCompressedTensors(qweight, Scales({1}), Words(1, 2, 0), weights).message(),
            "weight_zero_point is 1 x 2, but must be 1 x 8");
  EXPECT_EQ(FromMxfp4({kFp4, 2, 64}, {kE8m0, 2, 1}, weights).message(), "scales is 2 x 1, but must be 2 x 2");
  EXPECT_EQ(weights.values.rows(), 0);
}

// Multiplies each `rows` rows of A by the next expert, with a kernel of this platform's first chip.
class PackedProduct : public KernelTest<ConfigAt<kFirstInt4>> {
 protected:
  HostTensor Multiply(const HostTensor& a, const std::vector<FourBitWeights>& experts) {
    const std::int64_t rows = a.rows() / std::ssize(experts);
    const std::int64_t depth = experts[0].values.rows();
    HostTensor e(kFloat32, a.rows(), experts[0].values.columns());
    std::vector<std::int32_t> orders;
    for (const FourBitWeights& expert : experts) orders.insert(orders.end(), expert.order.begin(), expert.order.end());
    const Buffer given(a);
    const Buffer order(orders);
    const Buffer sorted(a.rows() * depth * 2);
    const Buffer result(e);
    const StackedGemmHostArgs stack{{.a_ptr = given.data(), .M = rows, .K = a.columns()}, std::ssize(experts)};
    EXPECT_TRUE(orders.empty() ||
                ReorderA<TargetFor<kGfx942>>(stack, order.data<std::int32_t>(), depth, sorted.data()));

    std::vector<Buffer> kept;
    const auto upload = [&](const HostTensor& tensor) { return kept.emplace_back(tensor).data(); };
    std::vector<QuantGroupedGemmHostArgs> groups;
    for (const FourBitWeights& expert : experts) {
      const std::int64_t first = rows * std::ssize(groups);
      groups.push_back(expert.Describe({.a_ptr = (orders.empty() ? given : sorted).data<Bf16>() + first * depth,
                                        .b_ptr = upload(expert.values),
                                        .e_ptr = result.data<float>() + first * e.columns(),
                                        .bq_ptr = upload(expert.scales),
                                        .M = rows,
                                        .bz_ptr = upload(expert.zero_points)},
                                       !orders.empty()));
    }
    const Buffer workspace(subject.list.workspace_size(groups));
    EXPECT_TRUE(subject.list.launch(groups, workspace, {}, {}));
    result.Read(e);
    return e;
  }
  HostTensor Sums(const FourBitWeights& weights) {
    return Multiply(HostTensor(kBf16, 1, 128).FillIntegers(1, 1, 0), {weights});
  }
};

TEST_F(PackedProduct, VersionTwoZeroPointsAreTakenAsTheyAre) {
  EXPECT_TRUE(AllAre(Sums(Gptq(Words(16, 8, 0x88888888), Words(1, 1, 0x88888888), Scales({1}), {.version = 2})), 0));
  EXPECT_TRUE(AllAre(Sums(Gptq(Words(16, 8, 0x11111111), Words(1, 1, 0), Scales({1}), {.version = 2})), 128));
}

TEST_F(PackedProduct, SymmetricWeightsWithZeroPointsPresent) {
  EXPECT_TRUE(AllAre(Sums(Gptq(Words(16, 8, 0x99999999), Words(1, 1, 0x77777777), Scales({1}))), 128));
}

TEST_F(PackedProduct, AShardOfActOrderWeightsUsesEveryRowOfScales) {
  std::vector<std::int32_t> g_idx(128);
  for (int k = 0; k < 128; ++k) g_idx[k] = k % 2;
  EXPECT_TRUE(
      AllAre(Sums(Gptq(Words(16, 8, 0x99999999), Words(2, 1, 0x77777777), Scales({1, 2}), {.g_idx = g_idx})), 192));
}

TEST_F(PackedProduct, EachExpertHasItsOwnActOrder) {
  std::vector<std::int32_t> g_idx(200);
  for (int k = 0; k < 200; ++k) g_idx[k] = k / 64;
  std::vector<FourBitWeights> experts;
  for (const std::uint32_t seed : {1, 2}) {
    std::ranges::shuffle(g_idx, std::minstd_rand(seed));
    const auto words = [&](int rows, int columns) {
      return HostTensor(kInt32, rows, columns).FillUniform(-0x1p31, 0x1p31, seed);
    };
    experts.push_back(Gptq(words(25, 20), words(4, 3), HostTensor(kFp16, 4, 20).FillIntegers(1, 4, seed),
                           {.g_idx = g_idx, .version = 1}));
  }
  EXPECT_EQ(experts[0].block.k, 64);
  EXPECT_THROW(experts[0].Describe({}), std::invalid_argument);
  const auto a = HostTensor(kBf16, 6, 200).FillIntegers(-4, 4, 3);
  const HostTensor e = Multiply(a, experts);
  for (int g = 0; g < 2; ++g) {
    const ReferenceGemm reference(a, experts[g].Dequantize());
    for (int i = 0; i < 3 * 20; ++i) EXPECT_EQ(e(3 * g + i / 20, i % 20), reference(3 * g + i / 20, i % 20));
  }
}

}  // namespace
}  // namespace quilt::test
