#include <gtest/gtest.h>
#include <quilt/core/numbers.hpp>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace quilt {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class Number>
float Value(int code) {
  return static_cast<float>(std::bit_cast<Number>(static_cast<typename Number::Bits>(code)));
}

template <class Number>
class Numbers : public ::testing::Test {};
using All = ::testing::Types<Fp16, Bf16, Fp8Ocp, Fp8Fnuz, Bf8Ocp, Bf8Fnuz>;
TYPED_TEST_SUITE(Numbers, All);

TYPED_TEST(Numbers, EveryCodeSurvivesFloat) {
  for (int code = 0; code < 1 << 8 * sizeof(TypeParam); ++code) {
    const float value = Value<TypeParam>(code);
    if (std::isnan(value)) {
      EXPECT_TRUE(std::isnan(static_cast<float>(TypeParam(value))));
    } else if (std::isfinite(value)) {
      EXPECT_EQ(TypeParam(value).bits, code);
    }
  }
}

TYPED_TEST(Numbers, RoundToNearestWithTiesToEven) {
  for (int code = 0; Value<TypeParam>(code + 1) < kInfinity; ++code) {
    const float middle = Value<TypeParam>(code) / 2 + Value<TypeParam>(code + 1) / 2;
    EXPECT_EQ(TypeParam(middle).bits, code + code % 2);
    EXPECT_EQ(TypeParam(std::nextafter(middle, 0.0F)).bits, code);
    EXPECT_EQ(TypeParam(std::nextafter(middle, kInfinity)).bits, code + 1);
  }
}

TEST(Formats, HaveTheirPublishedLandmarks) {
  EXPECT_EQ(Value<Fp8Ocp>(0x7E), 448);
  EXPECT_EQ(Value<Fp8Ocp>(0x01), 0x1p-9F);
  EXPECT_TRUE(std::isnan(Value<Fp8Ocp>(0x7F)) && std::isnan(Value<Fp8Ocp>(0xFF)));
  EXPECT_EQ(Value<Fp8Fnuz>(0x7F), 240);
  EXPECT_TRUE(std::isnan(Value<Fp8Fnuz>(0x80)));
  EXPECT_EQ(Value<Bf8Ocp>(0x7B), 57344);
  EXPECT_EQ(Value<Bf8Ocp>(0xFC), -kInfinity);
  EXPECT_EQ(Value<Bf8Fnuz>(0x7F), 57344);
  EXPECT_EQ(Value<Fp16>(0x7BFF), 65504);
  EXPECT_EQ(Value<Fp16>(0x0001), 0x1p-24F);
  EXPECT_EQ(Value<Bf16>(0xBF80), -1);
  for (int code = 0; code < 0x7F; ++code) EXPECT_EQ(Value<Fp8Ocp>(code), 2 * Value<Fp8Fnuz>(code));
}

TEST(Formats, QuantizeAsCheckpointsDo) {
  constexpr float kScale = 0.0078125F;
  EXPECT_EQ(Fp8Ocp(3.5F / kScale).bits, 0x7E);
  EXPECT_EQ(Fp8Ocp(-1 / kScale).bits, 0xF0);
  EXPECT_EQ(Fp8Ocp(0.3F / kScale).bits, 0x62);
}

TEST(Formats, OfEightBitsSaturateAndOthersOverflow) {
  EXPECT_EQ(static_cast<float>(Fp8Ocp(1e9F)), 448);
  EXPECT_EQ(static_cast<float>(Fp8Fnuz(-kInfinity)), -240);
  EXPECT_EQ(Fp8Fnuz(-0.0F).bits, 0);
  EXPECT_EQ(static_cast<float>(Fp16(65520.0F)), kInfinity);
  EXPECT_EQ(static_cast<float>(Bf16(std::numeric_limits<float>::max())), kInfinity);
}

}  // namespace
}  // namespace quilt
