// Each of these formats runs in a layer on one AMD chip. Python tests them all on gfx1201 and on the GPU at hand.
#include <gtest/gtest.h>

#include "support/layer_case.hpp"

namespace quilt::test {
namespace {

template <class T, class Weight, ScaleBlock kScales, class Activations = Bf16>
void Runs() {
  if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  const QuantType quant{sizeof(Activations) == 1 ? kBlocks.a : ScaleBlock{}, kScales};
  const Layer layer =
      LayerOf<FusedMoe<T, Bf16, Weight, kScales, Activations>>(kDataTypeOf<Activations>, kDataTypeOf<Weight>, quant);
  const bool lacks_decode = T::kHasTma && sizeof(Activations) == 1 && !detail::IsFourBit(kDataTypeOf<Weight>);
  for (const char* preset : {"prefill", lacks_decode ? "skinny" : "decode"})
    MatchesTheReference(layer, 40, 384, 128, {.preset = preset});
  MatchesTheReference(layer, 1, 384, 128, {});
}

TEST(FormatsInALayer, Nvfp4) { Runs<TargetFor<kGfx950>, Nvfp4Weights, Nvfp4Weights::kScales>(); }
TEST(FormatsInALayer, Mxfp8UnderBf16) { Runs<TargetFor<kGfx942>, Mxfp8Weights<Fp8Ocp>, kMx.b>(); }
TEST(FormatsInALayer, Int8ByInt8) { Runs<TargetFor<kGfx90a>, Int8Weights, kBlocks.b, std::int8_t>(); }
TEST(FormatsInALayer, Int8ByInt8OnHopper) { Runs<TargetFor<kSm90>, Int8Weights, kBlocks.b, std::int8_t>(); }
TEST(FormatsInALayer, Fp8ByInt4) { Runs<TargetFor<kGfx1250>, Int4, kInt4Usual.b, Fp8<TargetFor<kGfx1250>>>(); }

}  // namespace
}  // namespace quilt::test
