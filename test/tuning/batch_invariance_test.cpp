// TuningOptions::batch_invariant. The Python tests have the layer and the other formats.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

using AmdPresets = ::testing::TestWithParam<int>;
INSTANTIATE_TEST_SUITE_P(, AmdPresets, ::testing::Range<int>(kFirstPreset, kFirstNarrowPreset, 3));

// A launch chooses among presets with one step along K, on the ground that these give the same bits.
TEST_P(AmdPresets, WithOneStepGiveTheSameBits) {
  std::vector<std::pair<int, HostTensor>> results;
  for (int regime = 0; regime < 3; ++regime) {
    const Subject& subject = SubjectAt(GetParam() + regime);
    if (const std::string reason = WhyNot(subject); !reason.empty()) GTEST_SKIP() << reason;
    Experiment experiment(subject, {{40, 136, 1072, 1}}, {.values = Values::kRandom});
    ASSERT_TRUE(experiment.Launch());
    for (const auto& [step, result] : results)
      EXPECT_TRUE(step != subject.tile.k || std::ranges::equal(result, experiment.Output()));
    results.emplace_back(subject.tile.k, experiment.Output());
  }
}

class BatchInvariance : public ::testing::Test {
 protected:
  using Gemm = TunedGemm<AnyTarget, Bf16, Bf16, float, QuantType::NoQuant>;
  static constexpr int kRows = 300;
  static constexpr int kN = 64;
  static constexpr int kK = 6160;

  void SetUp() override {
    if (const Status status = AnyTarget::CheckDevice(); !status) GTEST_SKIP() << status;
  }

  QuantGroupedGemmHostArgs Rows(std::int64_t first, std::int64_t count) const {
    return {.a_ptr = a_.data<Bf16>() + first * kK,
            .b_ptr = b_.data(),
            .e_ptr = e_.data<float>() + first * kN,
            .M = count,
            .N = kN,
            .K = kK};
  }

  template <class Groups>
  HostTensor Multiply(const Groups& groups, bool invariant) {
    const Buffer workspace(Gemm::GetWorkSpaceSize(groups));
    EXPECT_TRUE(Gemm::Launch(groups, workspace, {}, TuningOptions{.batch_invariant = invariant}));
    HostTensor e(kFloat32, kRows, kN);
    e_.Read(e);
    return e;
  }

 private:
  Buffer a_{HostTensor(kBf16, kRows, kK).FillUniform(-1, 1, 1)};
  Buffer b_{HostTensor(kBf16, kN, kK).FillUniform(-1, 1, 2)};
  Buffer e_{HostTensor(kFloat32, kRows, kN)};
};

TEST_F(BatchInvariance, ARowsBitsAreTheSameInAnyBatch) {
  const HostTensor whole = Multiply(StackedGemmHostArgs{Rows(0, kRows)}, true);
  EXPECT_TRUE(std::ranges::equal(Multiply(StackedGemmHostArgs{Rows(7, 1)}, true), whole));
  EXPECT_TRUE(std::ranges::equal(Multiply(StackedGemmHostArgs{Rows(101, 40)}, true), whole));
  // With no option, stream-K cuts a lone tile.
  EXPECT_FALSE(std::ranges::equal(Multiply(StackedGemmHostArgs{Rows(7, 1)}, false), whole));
}

TEST_F(BatchInvariance, AnAThatIsNotAlignedIsRefused) {
  StackedGemmHostArgs stack{Rows(0, 2)};
  stack.gemm.stride_A = kK + 1;
  int preset = 0;
  EXPECT_THAT(Gemm::Choose(stack, {.batch_invariant = true}, preset).message(),
              ::testing::HasSubstr("multiple of 16 bytes"));
}

TEST_F(BatchInvariance, AnUnalignedBKeepsOnePresetEvenIfItsGroupIsEmpty) {
  std::set<int> presets;
  for (const int rows : {1, 40, kRows}) {
    std::vector groups = {Rows(0, rows), Rows(0, rows == 40 ? 0 : rows)};
    groups[1].stride_B = kK + 1;
    int preset = 0;
    ASSERT_TRUE(Gemm::Choose(groups, {.batch_invariant = true}, preset));
    presets.insert(preset);
  }
  EXPECT_EQ(presets.size(), 1U);
}

}  // namespace
}  // namespace quilt::test
