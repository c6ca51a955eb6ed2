// This file is built with -ffast-math or its like, and with subnormal floats flushed to zero.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>

#include "support/config.hpp"
#include "support/platform.hpp"

namespace quilt::test {
namespace {

TEST(FastMath, SubnormalsOfSmallFloatsKeepTheirValues) {
  EXPECT_EQ(static_cast<float>(std::bit_cast<Fp16>(std::uint16_t{1})), 0x1p-24F);
  for (const auto& [type, least] :
       {std::pair(kFp8Ocp, 0x1p-9), {kFp8Fnuz, 0x1p-10}, {kBf8Ocp, 0x1p-16}, {kBf8Fnuz, 0x1p-17}}) {
    HostTensor tensor(type, 1, 1);
    *tensor.data() = std::byte{3};
    EXPECT_EQ(tensor(0, 0), 3 * least);
  }
}

TEST(FastMath, NanIsStillFound) {
  const auto one = HostTensor(kFp16, 1, 1).FillIntegers(1, 1, 0);
  EXPECT_FALSE(ReferenceGemm(one, one).Check(HostTensor(kFp16, 1, 1)));
  auto values = HostTensor(kFp8Ocp, 1, 1).FillIntegers(1, 1, 0);
  HostTensor scales(kFloat32, 1, 1);
  EXPECT_FALSE(OcpToFnuz(values, scales));
}

// Multiplies the identity by a B whose bytes are all the finite codes in turn.
template <class B>
void DecodesEveryCode() {
  if (const Status status = AnyTarget::CheckDevice(); !status) GTEST_SKIP() << status;
  using Problem =
      GemmProblem<AnyTarget, Bf16, B, float, TileShape{{16, 16, 64}, {1, 1, 1}}, GemmOptions{.split_k = false}>;
  using Kernel = GemmKernel<GemmTile1DPartitioner<Problem>, CompV3Pipeline<Problem>, Default2DEpilogue<Problem>>;
  const auto a = HostTensor(kBf16, 64, 64).Fill([](auto m, auto k) { return m == k ? 1 : 0; });
  HostTensor b(kDataTypeOf<B>, 64, 16, kColumnMajor);
  for (int code = 0; std::byte& byte : b) byte = std::byte(++code % 128 == 127 ? 0 : code);
  HostTensor e(kFloat32, 64, 16);
  const Buffer device_a(a);
  const Buffer device_b(b);
  const Buffer device_e(e);
  ASSERT_TRUE(Launch<Kernel>(GemmHostArgs{device_a.data(), device_b.data(), device_e.data(), 1, 64, 16, 64}, {}));
  device_e.Read(e);
  EXPECT_EQ(e(0, 0), (std::is_same_v<B, Fp4> ? 0.5 : 0x1p-9));
  for (int i = 0; i < 64 * 16; ++i) ASSERT_EQ(e(i / 16, i % 16), b(i / 16, i % 16)) << i;
}

TEST(FastMath, EveryFp4CodeIsDecoded) { DecodesEveryCode<Fp4>(); }
TEST(FastMath, EveryFp8CodeIsDecoded) { DecodesEveryCode<Fp8Ocp>(); }

}  // namespace
}  // namespace quilt::test
