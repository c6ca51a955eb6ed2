// Layers with power-of-two scales. gfx950 applies those in its matrix instruction.
#include <gtest/gtest.h>

#include "support/layer_case.hpp"

namespace quilt::test {
namespace {

template <class T, class Element>
void RunsOverMxfp4() {
  if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  const Layer layer = LayerOf<FusedMoe<T, Bf16, Fp4, kMx.b, Mx<Element>>>(kDataTypeOf<Element>, kFp4, kMx);
  for (const char* preset : {"prefill", "decode"}) MatchesTheReference(layer, 40, 416, 288, {.preset = preset});
}

TEST(MxLayer, TakesMxfp4Activations) { RunsOverMxfp4<TargetFor<kGfx950>, Fp4>(); }
TEST(MxLayer, TakesMxfp8Activations) { RunsOverMxfp4<TargetFor<kGfx950>, Fp8<TargetFor<kGfx950>>>(); }
TEST(MxLayer, TakesThemOnGfx1250) { RunsOverMxfp4<TargetFor<kGfx1250>, Fp4>(); }
TEST(MxLayer, DecodesThemWithoutTheInstruction) { RunsOverMxfp4<TargetFor<kSm90>, Fp8<TargetFor<kSm90>>>(); }

TEST(MxLayer, TakesTokensThatKeepTheir16BitsOnHopper) {
  using T = TargetFor<kSm90>;
  if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  const Layer layer = LayerOf<FusedMoe<T, Bf16, Fp4, kMx.b>>(kBf16, kFp4, QuantType::BQuantMx);
  for (const char* preset : {"prefill", "decode"}) MatchesTheReference(layer, 40, 704, 320, {.preset = preset});
  for (const int tokens : {1, 9}) MatchesTheReference(layer, tokens, 1504, 256, {});
}

TEST(MxLayer, TakesFp8WeightsWithPowersOfTwo) {
  using T = TargetFor<kGfx950>;
  if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  const Layer layer = LayerOf<FusedMoe<T, Bf16, Fp8<T>, kPowersOfTwo.b>>(
      kDataTypeOf<Fp8<T>>, kDataTypeOf<Fp8<T>>, {T::kHasMx ? kPowersOfTwo.a : kBlocks.a, kPowersOfTwo.b});
  for (const char* preset : {"prefill", ""}) MatchesTheReference(layer, 40, 384, 256, {.preset = preset});
}

}  // namespace
}  // namespace quilt::test
