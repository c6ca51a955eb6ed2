// Ten thousand random launches on two streams, with dirty workspaces and guard bytes. Only GPU builds have this file.
#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <random>
#include <vector>

#include "support/random_case.hpp"

namespace quilt::test {
namespace {

constexpr int kParts = 10;
constexpr int kRounds = 100;
constexpr int kAtOnce = 10;

using Stress = ::testing::TestWithParam<int>;

TEST_P(Stress, RandomLaunchesOnTwoStreamsAllMatch) {
  const std::vector<int> subjects = RunnableSubjects();
  if (subjects.empty()) GTEST_SKIP() << "this build has no kernel for the device";
  std::mt19937 random(GetParam());
  const Draw draw = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  std::array<Stream, 2> streams{};
  for (Stream& stream : streams) ASSERT_EQ(hipStreamCreate(&stream), hipSuccess);
  const Buffer ballast(std::size_t{1} << 29);

  for (int round = 0; round < kRounds; ++round) {
    std::vector<RandomCase> cases;
    std::deque<Experiment> experiments;
    for (int i = 0; i < kAtOnce; ++i) {
      const Subject& subject = SubjectAt(subjects[random() % subjects.size()]);
      cases.push_back(DrawCase(subject, 2, draw));
      experiments.emplace_back(subject, cases[i].shapes, cases[i].conditions);
    }
    // Both streams wait for this, so the launches pile up and then run side by side.
    ASSERT_EQ(hipMemsetAsync(ballast.data(), 0, ballast.size(), nullptr), hipSuccess);
    for (int i = 0; i < kAtOnce; ++i) ASSERT_TRUE(experiments[i].Launch(streams[i % 2])) << cases[i];
    ASSERT_EQ(hipDeviceSynchronize(), hipSuccess);
    for (int i = 0; i < kAtOnce; ++i) ASSERT_TRUE(experiments[i].Verify()) << cases[i];
  }
  for (const Stream stream : streams) EXPECT_EQ(hipStreamDestroy(stream), hipSuccess);
}

INSTANTIATE_TEST_SUITE_P(Seeds, Stress, ::testing::Range(0, kParts));

}  // namespace
}  // namespace quilt::test
