#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <numeric>
#include <vector>

#include "support/platform.hpp"

namespace quilt::test {
namespace {

template <class T, int kBytes, std::size_t kRows, std::size_t kWords>
QUILT_GLOBAL(1)
void TransposeKernel(const std::uint32_t* in, std::uint32_t* out) {
  if constexpr (T::kCompiling) {
    RegisterMatrix<kRows, kWords> matrix;
    for (auto& row : matrix) {
      for (std::uint32_t& word : row) word = *in++;
    }
    for (const auto& row : TransposeInRegisters<T, kBytes>(matrix)) {
      for (const std::uint32_t word : row) *out++ = word;
    }
  }
}

template <class Element, std::size_t kRows, std::size_t kColumns>
void ExpectTransposes() {
  if (const Status status = AnyTarget::CheckDevice(); !status) GTEST_SKIP() << status;
  std::vector<Element> matrix(kRows * kColumns);
  std::iota(matrix.begin(), matrix.end(), static_cast<Element>(0x3F00));
  const Buffer in(matrix);
  const Buffer out(in.size());
  ASSERT_TRUE(
      LaunchKernel<AnyTarget>(TransposeKernel<AnyTarget, sizeof(Element), kRows, kColumns * sizeof(Element) / 4>, 1, 1,
                              {}, in.data<std::uint32_t>(), out.data<std::uint32_t>()));
  std::vector<Element> transposed(matrix.size());
  out.Read(transposed);
  for (std::size_t i = 0; i < matrix.size(); ++i) EXPECT_EQ(transposed[i % kColumns * kRows + i / kColumns], matrix[i]);
}

TEST(Transpose, TwoByTwoHalves) { ExpectTransposes<std::uint16_t, 2, 2>(); }
TEST(Transpose, FourByFourBytes) { ExpectTransposes<std::uint8_t, 4, 4>(); }
TEST(Transpose, TiledHalves) { ExpectTransposes<std::uint16_t, 6, 8>(); }
TEST(Transpose, TiledBytes) { ExpectTransposes<std::uint8_t, 8, 16>(); }

}  // namespace
}  // namespace quilt::test
