// The small kernels around a layer's products.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "support/subject.hpp"

namespace quilt::test {
namespace {

using ::testing::ElementsAre;
using Ints = std::vector<std::int32_t>;

template <class Range>
Range Download(const Buffer& buffer, Range like) {
  buffer.Read(like);
  return like;
}

template <class T>
class Around : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const Status status = T::CheckDevice(); !status) GTEST_SKIP() << status;
  }

  // `experts` has each slot's expert, or -1.
  template <class Id>
  static void ExpectSorted(const std::vector<Id>& ids, Routing routing, const Ints& experts, int cap = 0) {
    const int slots = static_cast<int>(ids.size());
    Ints sorted(slots);
    std::iota(sorted.begin(), sorted.end(), 0);
    std::ranges::sort(sorted, {}, [&](int slot) { return std::pair(static_cast<unsigned>(experts[slot]), slot); });
    Ints rows(slots, -1);
    Ints offsets(routing.experts);
    for (int row = 0; row < slots; ++row) {
      const int expert = experts[sorted[row]];
      if (expert >= 0) rows[sorted[row]] = row;
      if (expert >= 0) std::fill(offsets.begin() + expert, offsets.end(), row + 1);
      if (expert < 0) sorted[row] = slots;
    }
    const Buffer device_ids(ids);
    const std::array<Buffer, 3> tables = {Buffer(Ints(routing.experts, 99)), Buffer(Ints(slots, 99)),
                                          Buffer(Ints(slots, 99))};
    routing.topk_ids = device_ids.data();
    routing.int64_ids = sizeof(Id) == 8;
    const auto table = [&](int i) { return static_cast<std::int32_t*>(tables[i].data()); };
    ASSERT_TRUE(SortByExpert<T>(routing, {table(0), table(1), table(2)}, {}, cap));
    EXPECT_EQ(Download(tables[0], offsets), offsets);
    EXPECT_EQ(Download(tables[1], rows), rows);
    EXPECT_EQ(Download(tables[2], sorted), sorted);
  }
};

// With 64 lanes and FNUZ; with 32, and no FP8 instructions; and with OCP's.
using Chips = ::testing::Types<TargetFor<kGfx942>, TargetFor<kGfx1100>, TargetFor<kSm90>>;
TYPED_TEST_SUITE(Around, Chips);

TYPED_TEST(Around, SortingIsStableAtEverySize) {
  std::minstd_rand random(1);
  for (const auto& [tokens, top_k, experts, cap] : std::vector<std::array<int, 4>>{{0, 2, 3, 0},
                                                                                   {1, 10, 512, 0},
                                                                                   {67, 3, 7, 2},
                                                                                   {300, 1, 1, 0},
                                                                                   {2100, 8, 3, 0},
                                                                                   {4, 2, 0, 0},
                                                                                   {90, 2, 1024, 0},
                                                                                   {90, 2, 2500, 2}}) {
    Ints ids(static_cast<std::size_t>(tokens) * top_k);
    for (int& id : ids) id = static_cast<int>(random() % (experts + 2)) - 1;
    Ints owners = ids;
    std::ranges::replace(owners, experts, -1);
    this->ExpectSorted(ids, {nullptr, nullptr, tokens, top_k, experts}, owners, cap);
  }
}

TYPED_TEST(Around, IdsAndMapsThatNameNoExpertAreSkipped) {
  const std::vector<std::int64_t> ids = {3, 0, std::int64_t{1} << 32, -7, 5, 2, 1, 4, 0x7FFFFFFF, 3};
  const Buffer map(Ints{1, -1, 2, 0, -9});
  this->ExpectSorted(ids, {nullptr, nullptr, 5, 2, 2, map.data<std::int32_t>(), 5},
                     {0, 1, -1, -1, -1, -1, -1, -1, -1, 0});
}

TYPED_TEST(Around, QuantizingGivesTheWorkedValuesAndKeepsZerosAndNan) {
  using Byte = Fp8<TypeParam>;
  std::vector<float> x(std::size_t{3} * 128);
  std::ranges::copy(std::array{TypeParam::kFnuz ? 1.875F : 3.5F, -1.0F, 0.3F}, x.begin());
  x[256] = NAN;
  const Buffer from(x);
  const Buffer to(x.size());
  const Buffer scales(3 * sizeof(float));
  ASSERT_TRUE(QuantizeRows<TypeParam>(
      QuantizeArgs<float, Byte>{from.data<float>(), to.data<Byte>(), scales.data<float>(), 1, 384}));
  const auto bytes = Download(to, std::vector<Byte>(x.size()));
  EXPECT_THAT(Download(scales, std::array<float, 3>{}), ElementsAre(0.0078125, 0x1p-126, 0x1p-126));
  const auto codes = std::array{bytes[0].bits, bytes[1].bits, bytes[2].bits, bytes[128].bits};
  EXPECT_THAT(codes, TypeParam::kFnuz ? ElementsAre(0x7F, 0xF8, 0x6A, 0) : ElementsAre(0x7E, 0xF0, 0x62, 0));
  EXPECT_TRUE(std::isnan(static_cast<float>(bytes[256])));
}

TYPED_TEST(Around, QuantizingDealsRaggedRowsToTheirSlots) {
  using Byte = Fp8<TypeParam>;
  const auto x = HostTensor(kBf16, 9, 301, kRowMajor, 303).FillUniform(-3, 3, 1);
  const Ints rows = {4, 0, -1, -1, 17, 3, 1, 18, 2, 5, 6, 7, 8, 9, 10, 11, 12, 13};
  HostTensor y(kDataTypeOf<Byte>, 18, 301);
  HostTensor scales(kFloat32, 18, 3);
  const std::array<Buffer, 4> buffers = {Buffer(x), Buffer(y), Buffer(scales), Buffer(rows)};
  const QuantizeArgs<Bf16, Byte> args{buffers[0].data<Bf16>(),
                                      buffers[1].data<Byte>(),
                                      buffers[2].data<float>(),
                                      9,
                                      301,
                                      303,
                                      0,
                                      0,
                                      buffers[3].data<std::int32_t>(),
                                      2};
  ASSERT_TRUE(QuantizeRows<TypeParam>(args, {}, 1));
  buffers[1].Read(y);
  buffers[2].Read(scales);
  for (int row = 0; row < 18; ++row) {
    const auto token = (std::ranges::find(rows, row) - rows.begin()) / 2;
    for (int j = 0; j < 301; ++j) {
      if (token == 9) {
        ASSERT_TRUE(std::isnan(y(row, j)));
      } else {
        ASSERT_NEAR(y(row, j) * scales(row, j / 128), x(token, j), std::abs(x(token, j)) / 16 + 1e-4);
      }
    }
  }
}

TYPED_TEST(Around, MxScalesAreTheLeastThatClipNothingAndTiesGoToEven) {
  std::vector<float> x(133);
  std::ranges::copy(std::array{6.0F, 0.25F, 0.75F, -1.25F, 1.75F, 2.5F, -3.5F, 5.0F}, x.begin());
  x[32] = 6.01F;
  x[64] = INFINITY;
  x[132] = -0x1p100F;
  const Buffer from(x);
  const Buffer to(std::vector<std::uint8_t>(68, 0xAA));
  const Buffer scales(5);
  ASSERT_TRUE(QuantizeRows<TypeParam>(
      QuantizeArgs<float, Mx<Fp4>>{from.data<float>(), to.data<Fp4>(), scales.data<E8m0>(), 1, 133}));
  EXPECT_THAT(Download(scales, std::array<std::uint8_t, 5>{}), ElementsAre(127, 128, 255, 1, 225));
  const auto bytes = Download(to, std::vector<std::uint8_t>(68));
  EXPECT_THAT((std::array{bytes[0], bytes[1], bytes[2], bytes[3], bytes[16], bytes[66], bytes[67]}),
              ElementsAre(0x07, 0xA2, 0x44, 0x6E, 0x05, 0x0E, 0xAA));
}

TYPED_TEST(Around, ReorderingGivesZerosForPlacesOutsideA) {
  const Buffer a(std::vector<std::uint16_t>{1, 2, 3, 4, 5, 6});
  const Buffer order(Ints{2, -1, 3, 0});
  const Buffer to(std::vector<std::uint16_t>(8, 9));
  const StackedGemmHostArgs stack{QuantGroupedGemmHostArgs{.a_ptr = a.data(), .M = 2, .K = 3}};
  ASSERT_TRUE(ReorderA<TypeParam>(stack, order.data<std::int32_t>(), 4, to.data()));
  EXPECT_THAT(Download(to, std::vector<std::uint16_t>(8)), ElementsAre(3, 0, 0, 1, 6, 0, 0, 4));
}

TYPED_TEST(Around, SummingWeighsTheSlotsThatAreHere) {
  const Ints ids = {0, 1, 0, -1, 2, -1, 1, 2, 0};
  const std::vector<float> weights = {1, 2, 4, NAN, NAN, NAN, 3, NAN, 1};
  auto from = HostTensor(kFp16, 9, 270).FillIntegers(-9, 9, 1);
  for (int j = 0; j < 270; ++j) from.Set(4, j, NAN);
  const auto bias = HostTensor(kFp16, 2, 270).FillIntegers(-9, 9, 2);
  HostTensor to(kFp16, 3, 270, kRowMajor, 273);
  const std::array<Buffer, 5> buffers = {Buffer(ids), Buffer(weights), Buffer(from), Buffer(to), Buffer(bias)};
  const Routing routing{buffers[0].data(), buffers[1].data<float>(), 3, 3, 2};
  ASSERT_TRUE(SumTopK<TypeParam>(routing, SumTopKArgs<Fp16>{buffers[2].data<Fp16>(), buffers[3].data<Fp16>(), 270, 0,
                                                            273, nullptr, buffers[4].data<Fp16>()}));
  buffers[3].Read(to);
  for (int j = 0; j < 270; ++j) {
    const auto term = [&](int slot) { return weights[slot] * (from(slot, j) + bias(ids[slot], j)); };
    ASSERT_THAT((std::array{to(0, j), to(1, j), to(2, j)}),
                ElementsAre(term(0) + term(1) + term(2), 0, term(6) + term(8)));
  }
}

}  // namespace
}  // namespace quilt::test
