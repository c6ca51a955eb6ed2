// The block-scaled layer matches a reference on every chip, with the presets for few tokens and for many.
#include <gtest/gtest.h>

#include "support/layer_case.hpp"

namespace quilt::test {
namespace {

template <class... Chips>
::testing::Types<Chips...> TypesOf(std::tuple<Chips...>);

template <class T>
class EveryChip : public ::testing::Test {};
using Chips = decltype(TypesOf(Targets{}));
TYPED_TEST_SUITE(EveryChip, Chips);

TYPED_TEST(EveryChip, RunsTheLayer) {
  if (const Status status = TypeParam::CheckDevice(); !status) GTEST_SKIP() << status;
  using Moe = FusedMoe<TypeParam, Bf16, Fp8Weights<Fp8<TypeParam>>>;
  const Layer layer = LayerOf<Moe>(kDataTypeOf<Fp8<TypeParam>>, kDataTypeOf<Fp8<TypeParam>>, kBlocks);
  // With two workgroups, a kernel that draws tickets needs them.
  for (const char* preset : {"prefill", TypeParam::kHasTma ? "general" : "decode", ""})
    MatchesTheReference(layer, 40, 256, 128, {.preset = preset, .launch = {.max_workgroups = 2}});
  if (TypeParam::kHasTma)
    MatchesTheReference(layer, 40, 256, 128, {.preset = "sorted", .launch = {.max_workgroups = 2}});
  MatchesTheReference(layer, 1, 256, 128, {});  // each slot is then a group, with no sort
  // Stream-K cuts first one product and then the other, with the counters that the prologue cleared.
  const TuningOptions streaming{.preset = TypeParam::kHasTma ? "skinny" : "decode"};
  MatchesTheReference(layer, 2, 2048, 128, streaming);
  if (TypeParam::kHasTma) MatchesTheReference(layer, 1, 128, 2048, streaming);
}

}  // namespace
}  // namespace quilt::test
