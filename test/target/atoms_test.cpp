// The kernel's atoms agree with AMD's lane maps, which come from its own tables for every chip but gfx950 and gfx1250.
#include <gtest/gtest.h>
#include <quilt/target/amdgpu/atoms.hpp>
#include <quilt/target/sim/amd_lane_maps.hpp>

#include <utility>
#include <vector>

namespace quilt::detail {
namespace {

using enum DataType;

template <class Atom>
class Atoms : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const auto& vendor : {sim::AmdLaneMaps(), sim::NewerAmdLaneMaps()}) {
      for (const sim::LaneMaps& known : vendor) {
        if (known.family == Atom::kFamily && known.element_bytes == SizeOf(Atom::kType)) maps = known;
      }
    }
    ASSERT_EQ(maps.family, Atom::kFamily);
  }

  sim::LaneMaps maps{};
};
using All =
    ::testing::Types<Cdna2Atom<kFp16>, Cdna2Atom<kInt8>, Cdna3Atom<kBf16>, Cdna3Atom<kFp8Fnuz>, Cdna4Atom<kBf16>,
                     Cdna4Atom<kInt8>, Cdna4Atom<kFp8Ocp>, Rdna3Atom<kFp16>, Rdna3Atom<kInt8>, Rdna4Atom<kFp16>,
                     Rdna4Atom<kFp8Ocp>, Gfx125Atom<kBf16, 32>, Gfx125Atom<kInt8, 32>, Gfx125Atom<kFp8Ocp, 128>>;
TYPED_TEST_SUITE(Atoms, All);

TYPED_TEST(Atoms, KnowWhereEverySumIs) {
  const std::vector<sim::RegisterPlace> places = this->maps.acc.Expand();
  ASSERT_EQ(places.size(), 16U * 16);
  for (int i = 0; i < 16 * 16; ++i) {
    const auto [lane, bit] = places[i];
    EXPECT_EQ(TypeParam::Register(bit / 32, 0), bit / 32);
    EXPECT_EQ(std::pair(TypeParam::Row(Slot::kFirst, lane, bit / 32), TypeParam::Row(Slot::kSecond, lane, 0)),
              std::pair(i / 16, i % 16));
  }
}

// The order of K is free, so long as both operands have the same.
TYPED_TEST(Atoms, FeedEveryElementToItsRowAndPairItRightly) {
  const std::vector<sim::RegisterPlace> first = this->maps.first.Expand();
  const std::vector<sim::RegisterPlace> second = this->maps.second.Expand();
  ASSERT_EQ(first.size(), 16U * TypeParam::kDepth);
  for (int i = 0; i < 16 * TypeParam::kDepth; ++i) {
    const int row = i / TypeParam::kDepth;
    const sim::RegisterPlace a = first[i];
    const sim::RegisterPlace b = second[i % TypeParam::kDepth * 16 + row];
    const FragmentSource from_a = TypeParam::Source(Slot::kFirst, a.lane);
    const FragmentSource from_b = TypeParam::Source(Slot::kSecond, b.lane);
    EXPECT_EQ(std::pair(from_a.row, from_b.row), std::pair(row, row));
    EXPECT_EQ(std::pair(from_a.run, a.bit), std::pair(from_b.run, b.bit));
    EXPECT_LT(a.bit, 8 * TypeParam::kOperandBytes);
  }
}

}  // namespace
}  // namespace quilt::detail
