// The layer takes weights that skip LDS, with AMD's fragments and with NVIDIA's.
#include <gtest/gtest.h>

#include "support/layer_case.hpp"

namespace quilt::test {
namespace {

template <class T>
void Runs() {
  if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  using Moe = FusedMoe<T, Bf16, Preshuffled<Fp8Weights<Fp8<T>>>>;
  Layer layer = LayerOf<Moe>(kDataTypeOf<Fp8<T>>, kDataTypeOf<Fp8<T>>, kBlocks);
  layer.preshuffled = true;
  for (const char* preset : {"prefill", "decode"}) MatchesTheReference(layer, 40, 384, 256, {.preset = preset});
  const FusedMoeArgs shard{
      .routing = {.tokens = 1, .top_k = 1, .experts = 1}, .hidden = 128, .intermediate = 192, .shard_start = 192};
  EXPECT_EQ(Moe::Launch(shard, {}).message(),
            "preshuffled or transposed weights cannot be a shard that starts inside a block");
}

TEST(PreshuffledLayer, RunsOnCdna) { Runs<TargetFor<kGfx942>>(); }
TEST(PreshuffledLayer, RunsOnHopper) { Runs<TargetFor<kSm90>>(); }

}  // namespace
}  // namespace quilt::test
