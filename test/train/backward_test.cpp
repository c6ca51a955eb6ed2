// A layer's backward pass on every chip, and groups that are ragged along K.
#include <gtest/gtest.h>

#include "support/backward_case.hpp"

namespace quilt::test {
namespace {

template <class... Chips>
::testing::Types<Chips...> TypesOf(std::tuple<Chips...>);

template <class T>
class Training : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  }
};
using Chips = decltype(TypesOf(Targets{}));
TYPED_TEST_SUITE(Training, Chips);

TYPED_TEST(Training, ALayersGradientsAreExact) {
  using Layer = FusedMoeBackward<TypeParam, Bf16>;
  GradientsAreExact({Layer::GetWorkSpaceSize, Layer::Launch}, 5, 37, 21);
  GradientsAreExact({Layer::GetWorkSpaceSize, Layer::Launch}, 260, 136, 136);
}

TYPED_TEST(Training, NoRaggedGroupSeesAnothersRows) {
  using Gemm = typename FusedMoeBackward<TypeParam, Bf16>::ForWeights;
  for (const Preset& preset : Gemm::kPresets)
    RaggedIsExact(RaggedOf<Gemm>(), 264, 136, {5, 5, 40, 168, 361}, preset.name);
  RaggedIsExact(RaggedOf<Gemm>(), 24, 16, {5, 4, 9}, "", /*bad=*/true);
}

template <class T>
void AddsFp8Blocks() {
  if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  const Ragged gemm = RaggedOf<RaggedGemm<T, Fp8<T>, Fp8<T>, float, QuantType{{1, 128}, {1, 128}}, kAtomicAdd>>();
  RaggedIsExact(gemm, 150, 72, {128, 128, 512}, "");
  RaggedIsExact(gemm, 24, 16, {100, 128}, "", /*bad=*/true);
}

TEST(RaggedFp8, AddsIntoFloatsOnGfx942) { AddsFp8Blocks<TargetFor<kGfx942>>(); }
TEST(RaggedFp8, AddsIntoFloatsOnHopper) { AddsFp8Blocks<TargetFor<kSm90>>(); }

}  // namespace
}  // namespace quilt::test
