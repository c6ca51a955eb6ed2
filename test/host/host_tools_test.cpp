#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <vector>

#include "support/config.hpp"
#include "support/platform.hpp"

namespace quilt::test {
namespace {

HostTensor Constant(DataType type, std::int64_t rows, std::int64_t columns, double value) {
  return HostTensor(type, rows, columns).Fill([&](auto, auto) { return value; });
}

TEST(HostTensors, StartAsNanAndFollowTheirLayout) {
  HostTensor tensor(kFp8Fnuz, 2, 3, kColumnMajor, 5);
  EXPECT_EQ(std::span(tensor).size(), 12U);
  EXPECT_TRUE(std::isnan(tensor(1, 2)));
  tensor.Set(1, 2, 0.3);
  EXPECT_EQ(tensor(1, 2), 0.3125);
  EXPECT_EQ(tensor.At(1, 2) - tensor.data(), 11);
  EXPECT_THROW(HostTensor(kFp16, 2, 3, kRowMajor, 2), std::invalid_argument);
}

TEST(DefaultStrides, ArePacked) {
  const GemmFormat format{kFp8Ocp, kFp8Ocp, kBf16, kBlocks, {.a_layout = kColumnMajor}};
  const QuantGroupedGemmHostArgs group =
      detail::WithDefaultStrides(format, QuantGroupedGemmHostArgs{.M = 5, .N = 200, .K = 300, .stride_E = 256});
  EXPECT_EQ((std::array{group.stride_A, group.stride_B, group.stride_E, group.stride_AQ, group.stride_BQ}),
            (std::array<std::int64_t, 5>{5, 300, 256, 3, 3}));
}

TEST(Reference, AppliesEachScaleToItsBlock) {
  HostTensor a_scales = MakeAScales(kBlocks, 1, 130);
  HostTensor b_scales = MakeBScales(kBlocks, 130, 129);
  a_scales.Fill([](auto, std::int64_t block) { return block == 0 ? 2 : 3; });
  b_scales.Fill([](std::int64_t block, std::int64_t across) { return 1 + block + 10 * across; });
  const ReferenceGemm reference(Constant(kFp8Ocp, 1, 130, 1), Constant(kFp8Ocp, 130, 129, 1), kBlocks, a_scales,
                                b_scales);
  EXPECT_EQ(reference(0, 127), 128 * 2 * 1 + 2 * 3 * 2);
  EXPECT_EQ(reference(0, 128), 128 * 2 * 11 + 2 * 3 * 12);
  EXPECT_THROW(ReferenceGemm(Constant(kFp8Ocp, 1, 130, 1), Constant(kFp8Ocp, 130, 129, 1), kBlocks),
               std::invalid_argument);
}

TEST(Reference, ForgivesOneRoundingAndNoMore) {
  const ReferenceGemm reference(Constant(kFp16, 1, 257, 1), Constant(kFp16, 257, 1, 1));
  EXPECT_TRUE(reference.Check(Constant(kBf16, 1, 1, 256)));
  EXPECT_FALSE(reference.Check(Constant(kBf16, 1, 1, 260)));
  EXPECT_FALSE(reference.Check(Constant(kFp16, 1, 1, 256)));
  EXPECT_FALSE(reference.Check(Constant(kFloat32, 1, 1, 257.01)));
  EXPECT_EQ(reference.Check(HostTensor(kBf16, 1, 1)).code(), StatusCode::kMismatch);
}

TEST(Reference, BoundFollowsKTheTypesAndKBatch) {
  const auto bound = [](DataType type, std::int64_t k, DataType c, Summation summation = {}) {
    return ReferenceGemm(Constant(type, 1, k, 1), Constant(type, k, 1, 1), {}, {}, {}, summation).Bound(0, 0, c);
  };
  EXPECT_GT(bound(kFp16, 512, kFloat32), 2 * bound(kFp16, 256, kFloat32));
  EXPECT_GT(bound(kFp16, 256, kBf16), bound(kFp16, 256, kFp16));
  EXPECT_GT(bound(kFp16, 256, kFloat32, {4}), bound(kFp16, 256, kFloat32));
  EXPECT_GT(bound(kFp8Ocp, 256, kFloat32, {1, true}), bound(kFp8Ocp, 256, kFloat32));
  EXPECT_EQ(bound(kInt8, 256, kInt32), 0);
}

// Users store both formats, so these tests spell out their bytes.
TEST(Packers, PreshuffleIntoPanelsOfChunks) {
  const HostTensor packed =
      PreshuffleB(HostTensor(kFp16, 9, 17).Fill([](std::int64_t k, std::int64_t n) { return 100 * k + n + 1; }));
  ASSERT_EQ(std::span(packed).size(), 2U * 16 * 32);
  const auto element = [&](int index) { return detail::ReadElement(kFp16, packed.data(), index); };
  EXPECT_EQ(element(7), 701);               // k = 7, n = 0
  EXPECT_EQ(element(8), 2);                 // k = 0, n = 1
  EXPECT_EQ(element(16 * 8 + 8), 802);      // k = 8, n = 1
  EXPECT_EQ(element(16 * 8 + 9), 0);        // past K
  EXPECT_EQ(element(2 * 16 * 8 + 1), 117);  // k = 1, n = 16
  EXPECT_EQ(element(2 * 16 * 8 + 8), 0);    // past N
}

TEST(Packers, CompressToValuesAndPlaces) {
  const std::vector<double> row = {0, 5, 0, 7, 0, 0, 9, 0, 3};
  HostTensor packed;
  ASSERT_TRUE(CompressSparseA(HostTensor(kBf16, 1, 9).Fill([&](auto, std::int64_t k) { return row[k]; }), packed));
  ASSERT_EQ(std::span(packed).size(), 144U);
  EXPECT_EQ((std::vector{packed(0, 0), packed(0, 1), packed(0, 2), packed(0, 3), packed(0, 4), packed(0, 5)}),
            (std::vector<double>{5, 7, 0, 9, 3, 0}));
  EXPECT_EQ(packed.data()[128], std::byte{0b10'00'11'01});
  EXPECT_EQ(packed.data()[129], std::byte{0b01'00'01'00});
}

TEST(Packers, RefuseAMatrixThatIsNotTwoOfFour) {
  HostTensor a = Constant(kFp16, 3, 16, 0);
  for (const int k : {8, 9, 11}) a.Set(2, k, 1);
  HostTensor packed;
  EXPECT_EQ(CompressSparseA(a, packed).message(),
            "A is not 2:4 sparse: row 2 has 3 nonzeros among the four elements from k = 8");
  EXPECT_EQ(packed.rows(), 0);
  EXPECT_EQ(CompressSparseA(Constant(kFp8Ocp, 1, 4, 0), packed).message(), "a sparse A must be fp16 or bf16, not fp8");
}

TEST(OcpToFnuz, KeepsEveryValueAndRefusesNaN) {
  const auto codes = [](const HostTensor& tensor) { return std::vector(tensor.begin(), tensor.end()); };
  const auto row = [](const std::vector<std::uint8_t>& bytes) {
    HostTensor tensor(DataType::kFp8Ocp, 1, std::ssize(bytes));
    std::memcpy(tensor.data(), bytes.data(), bytes.size());
    return tensor;
  };
  HostTensor scale = HostTensor(DataType::kFloat32, 1, 1).Fill([](auto, auto) { return 0.5; });
  HostTensor values = row({0x7E, 0xF0, 0x80, 0x01});
  const HostTensor before = values;
  ASSERT_TRUE(OcpToFnuz(values, scale));
  EXPECT_EQ(codes(values), codes(row({0x7E, 0xF0, 0x00, 0x01})));
  for (int k = 0; k < 4; ++k) EXPECT_EQ(values(0, k) * scale(0, 0), before(0, k) * 0.5);

  EXPECT_EQ(OcpToFnuz(values, scale).message(), "values must be fp8, not fp8_fnuz");
  values = row({0x80, 0xFF});
  EXPECT_EQ(OcpToFnuz(values, scale).message(), "values[0, 1] is NaN");
  EXPECT_EQ(codes(values), codes(row({0x80, 0xFF})));
  EXPECT_EQ(scale(0, 0), 1);
}

}  // namespace
}  // namespace quilt::test
