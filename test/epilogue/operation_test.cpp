// An operation may have CK Tile's form, and members.
#include <algorithm>
#include <cmath>

#include "support/small_gemm.hpp"

namespace quilt::test {
namespace {

template <class A, class C, class Operation,
          class Problem =
              GemmProblem<AnyTarget, A, A, C, TileShape{{32, 64, 64}, {2, 2, 1}}, GemmOptions{.split_k = false}>>
using With = GemmKernel<GemmTile1DPartitioner<Problem>, CompV3Pipeline<Problem>, Default2DEpilogue<Problem, Operation>>;

struct Bilinear {
  int alpha;
  int beta;

  template <class E, class C, class... Ds>
  QUILT_DEVICE void operator()(E& e, const C& c, const Ds&... ds) const {
    e = alpha * c + beta * (static_cast<C>(ds) + ...);
  }
};

struct Clamp {
  float low = 0;
  float high = 6;

  QUILT_DEVICE void operator()(Bf16& e, const float& c) {  // NOLINT(readability-make-member-function-const)
    e = Bf16(c < low ? low : c > high ? high : c);
  }
};

struct Negate {
  template <class E, class C>
  QUILT_DEVICE void operator()(E& e, const C& c) const {
    e = -c;
  }
};

struct Silent {};
struct NoResult {
  void operator()(float /*c*/) const {}
};
struct TemplateWithoutTypes {
  template <class C, class D>
  C operator()(C c, D /*d*/) const {
    return c;
  }
};
static_assert(IsOperation<Negate> && IsOperation<Clamp> && IsOperation<WithExtras<Negate>>);
static_assert(!IsOperation<Silent> && !IsOperation<NoResult> && !IsOperation<TemplateWithoutTypes>);

class Operations : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const Status status = AnyTarget::CheckDevice(); !status) GTEST_SKIP() << status;
  }
};

TEST_F(Operations, ATemplateTakesItsMembersAndExtrasAndKeepsIntegersExact) {
  using Kernel = With<std::int8_t, std::int32_t, WithExtras<Bilinear, std::int8_t, std::int32_t>>;
  SmallGemm gemm(DataType::kInt8, DataType::kInt8, DataType::kInt32);
  const auto bias = HostTensor(DataType::kInt8, 1, SmallGemm::kN).FillIntegers(-9, 9, 3);
  const auto rest = HostTensor(DataType::kInt32, SmallGemm::kM, SmallGemm::kN).FillIntegers(1 << 25, 1 << 26, 4);
  const Buffer device_bias(bias);
  const Buffer device_rest(rest);
  QuantGroupedGemmHostArgs group{
      .extras = {ExtraTensor{device_bias.data()}, ExtraTensor{device_rest.data(), SmallGemm::kN}}};
  EXPECT_EQ(gemm.Run<Kernel>(group).message(), "operation is not given, and its members have no defaults");
  group.operation = Negate{};
  EXPECT_EQ(gemm.Run<Kernel>(group).message(), "operation is not of the epilogue's type");
  EXPECT_TRUE(gemm.Gave([](int /*m*/, int /*n*/) { return -1; }));

  group.operation = Bilinear{3, -5};
  ASSERT_TRUE(gemm.Run<Kernel>(group));
  const ReferenceGemm product(gemm.a, gemm.b);
  EXPECT_TRUE(gemm.Gave([&](int m, int n) { return 3 * product(m, n) - 5 * (bias(0, n) + rest(m, n)); }));
}

TEST_F(Operations, MembersThatAreNotGivenKeepTheirDefaults) {
  using Kernel = With<Fp16, float, Clamp>;
  SmallGemm gemm(DataType::kFp16, DataType::kFp16);
  const ReferenceGemm product(gemm.a, gemm.b);
  ASSERT_TRUE(gemm.Run<Kernel>());
  EXPECT_TRUE(gemm.Gave([&](int m, int n) { return std::clamp(product(m, n), 0.0, 6.0); }));
  ASSERT_TRUE(gemm.Run<Kernel>({.operation = Clamp{-40, 90}}));
  EXPECT_TRUE(gemm.Gave([&](int m, int n) { return std::clamp(product(m, n), -40.0, 90.0); }));
}

}  // namespace
}  // namespace quilt::test
