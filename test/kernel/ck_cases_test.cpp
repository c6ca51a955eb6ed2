// The shapes that CK Tile tests, in all four layouts and with both schedulers, held to exact results.
#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

constexpr std::array<std::int64_t, 5> kSteps = {2, 3, 4, 10, 11};

template <class Index>
using CkCases = KernelTest<Index>;
using CkKernels = ConfigRange<kFirstCk, kFirstInt4>;
TYPED_TEST_SUITE(CkCases, CkKernels);

// Persistent with k_batch 1, then one workgroup for each tile with k_batch 2. A GPU also runs the other two.
void ExpectExact(const Subject& subject, std::vector<Shape> shapes) {
  for (int way = 0; way < (QUILT_TEST_GPU ? 4 : 2); ++way) {
    for (Shape& shape : shapes) shape.k_batch = 1 + way % 2;
    EXPECT_TRUE(Multiplies(subject, shapes, {.launch = {.persistent = way % 3 == 0}})) << "way " << way;
  }
}

TYPED_TEST(CkCases, SmallM) {
  std::vector<Shape> shapes;
  for (std::int64_t m = 1; m <= 6; ++m) {
    for (const std::int64_t steps : kSteps) {
      if (QUILT_TEST_GPU || steps == kSteps[m % 5]) shapes.push_back({m, 1024, steps * this->subject.tile.k});
    }
  }
  ExpectExact(this->subject, shapes);
}

TYPED_TEST(CkCases, OneTileAndPaddedK) {
  const auto [m, n, k] = this->subject.tile;
  ExpectExact(this->subject, {{m, n, k}, {128, 1024, 432}});
}

TYPED_TEST(CkCases, MidAndLargeM) {
  if (!QUILT_TEST_GPU) GTEST_SKIP() << "too large for the simulator";
  std::vector<Shape> shapes;
  for (const std::int64_t m : {127, 255, 312, 799, 1573}) {
    for (const std::int64_t steps : kSteps) shapes.push_back({m, 1024, steps * this->subject.tile.k});
  }
  ExpectExact(this->subject, shapes);
}

TYPED_TEST(CkCases, RegularAndLarge) {
  if (!QUILT_TEST_GPU) GTEST_SKIP() << "too large for the simulator";
  ExpectExact(this->subject, {{512, 1024, 512}, {2048, 2048, 2048}});
}

TYPED_TEST(CkCases, Grouped) {
  if (!QUILT_TEST_GPU) GTEST_SKIP() << "too large for the simulator";
  std::vector<Shape> shapes(8);
  for (std::int64_t i = 0; i < 8; ++i) shapes[i] = {256 + 256 * i, 256 + 512 * i, 512 + 128 * i, 1 + i % 2};
  EXPECT_TRUE(Multiplies(this->subject, shapes));
}

}  // namespace
}  // namespace quilt::test
