// Bad input gets a Status that names the group, the field and the rule, and nothing is written.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include "support/experiment.hpp"

namespace quilt::test {
namespace {

using ::testing::HasSubstr;
using Group = QuantGroupedGemmHostArgs;
constexpr std::int64_t kHuge = std::numeric_limits<std::int64_t>::max();

std::string Refusal(Experiment& experiment) {
  const Status status = experiment.Launch();
  EXPECT_EQ(status.code(), StatusCode::kInvalidArgument);
  EXPECT_TRUE(experiment.NothingWasWritten());
  return status.message();
}

template <class Pointer>
void Nudge(Pointer*& pointer) {
  pointer = reinterpret_cast<Pointer*>(reinterpret_cast<std::uintptr_t>(pointer) + 1);  // NOLINT(*-int-to-ptr)
}

template <class Index>
using Arguments = KernelTest<Index>;
using Both = ::testing::Types<ConfigAt<kFirstMain>, ConfigAt<kMainSpecialized>>;
TYPED_TEST_SUITE(Arguments, Both);

TYPED_TEST(Arguments, OfOneGroupAreRefusedByName) {
  const std::vector<std::pair<std::function<void(Group&)>, std::string>> cases = {
      {[](Group& g) { g.a_ptr = nullptr; }, "a_ptr is null"},
      {[](Group& g) { g.b_ptr = nullptr; }, "b_ptr is null"},
      {[](Group& g) { g.e_ptr = nullptr; }, "e_ptr is null"},
      {[](Group& g) { g.aq_ptr = nullptr; }, "aq_ptr is null"},
      {[](Group& g) { g.bq_ptr = nullptr; }, "bq_ptr is null"},
      {[](Group& g) { Nudge(g.e_ptr); }, "e_ptr is not aligned to 2 bytes"},
      {[](Group& g) { Nudge(g.bq_ptr); }, "bq_ptr is not aligned to 4 bytes"},
      {[](Group& g) { g.stride_A = 96; }, "stride_A (96) is less than K (256)"},
      {[](Group& g) { g.stride_B = -256; }, "stride_B (-256) is less than K (256)"},
      {[](Group& g) { g.stride_E = 127; }, "stride_E (127) is less than N (128)"},
      {[](Group& g) { g.stride_AQ = 1; }, "stride_AQ (1) is less than the number of scales along K (2)"},
      {[](Group& g) { g.stride_AQ = 1 << 30; }, "stride_AQ (1073741824) is above the limit of 1073741823"},
      {[](Group& g) { g.stride_E = kHuge; },
       "stride_E (9223372036854775807) makes the operand span more than the limit"},
      {[](Group& g) { g.QK_A = 128; }, "QK_A (128) is not the number of scales along K (2)"},
      {[](Group& g) { g.QK_B = 1; }, "QK_B (1) is not the number of scales along K (2)"},
      {[](Group& g) { g.a_ptr = static_cast<std::byte*>(g.e_ptr) + 16; }, "e_ptr overlaps a_ptr in memory"},
      {[](Group& g) { g.aq_ptr = g.e_ptr; }, "e_ptr overlaps aq_ptr in memory"},
      {[](Group& g) { g.M = -1; }, "M (-1) is less than 0"},
      {[](Group& g) { g.K = kHuge; }, "K (9223372036854775807) is above the limit of 1073741824"},
      {[](Group& g) { g.k_batch = -1; }, "k_batch (-1) is less than 0"},
      {[](Group& g) { g.M = g.N = kMaxExtent; },
       "M, N and k_batch bring the launch above the limit of 1073741824 tiles"},
  };
  for (const auto& [spoil, message] : cases) {
    Experiment list(this->subject, {{4, 128, 256}, {4, 128, 256}});
    spoil(list.list[1]);
    EXPECT_THAT(Refusal(list), HasSubstr("group 1: " + message));

    Experiment stack(this->subject, {{4, 128, 256}, {4, 128, 256}}, {.groups = kOffsets});
    spoil(stack.stack.gemm);
    EXPECT_THAT(Refusal(stack), HasSubstr(message));
  }
}

TYPED_TEST(Arguments, OfAStackAreRefusedByName) {
  using Stack = StackedGemmHostArgs;
  const std::vector<std::pair<std::function<void(Stack&)>, std::string>> cases = {
      {[](Stack& s) { s.group_count = -1; }, "group_count (-1) is less than 0"},
      {[](Stack& s) { s.group_count = kMaxGroups + 1; }, "group_count (1048577) is above the limit"},
      {[](Stack& s) { s.offsets = s.counts; }, "offsets and counts are both given"},
      {[](Stack& s) { s.clear_unused_rows = true; }, "clear_unused_rows needs offsets"},
      {[](Stack& s) { Nudge(s.counts); }, "counts is not aligned to 4 bytes"},
      {[](Stack& s) { s.group_stride_B = -1; }, "group_stride_B (-1) is negative"},
      {[](Stack& s) { s.group_stride_A = kHuge; }, "group_stride_A (9223372036854775807) is negative or spans more"},
      {[](Stack& s) { s.group_stride_E = 128; }, "group_stride_E (128) makes the outputs of groups overlap"},
  };
  for (const auto& [spoil, message] : cases) {
    Experiment experiment(this->subject, {{4}, {4}}, {.groups = kCounts});
    spoil(experiment.stack);
    EXPECT_THAT(Refusal(experiment), HasSubstr(message));
  }
}

TYPED_TEST(Arguments, EAndAMayBeDifferentColumnsOfTheSameRows) {
  Experiment experiment(this->subject, {{4, 64, 128}}, {.values = Values::kOnes});
  const Buffer rows(HostTensor(this->subject.format.a, 4, 256).FillIntegers(1, 1, 0));
  Group& group = experiment.list[0];
  group.a_ptr = rows.data();
  group.stride_A = 256;
  group.stride_E = 128;
  group.e_ptr = rows.data<Bf16>() + 63;
  EXPECT_EQ(Refusal(experiment), "group 0: e_ptr overlaps a_ptr in memory");
  group.e_ptr = rows.data<Bf16>() + 64;
  ASSERT_TRUE(experiment.Launch());
  HostTensor both(kBf16, 4, 128);
  rows.Read(both);
  EXPECT_EQ(both(3, 64), 128);
}

using Unscaled = KernelTest<ConfigAt<kFirstCk>>;

TEST_F(Unscaled, TensorsThatTheKernelWouldIgnoreAreRefused) {
  const auto refusal = [&](auto give) {
    Experiment experiment(subject, {{4, 16, 32}});
    give(experiment.list[0]) = experiment.list[0].b_ptr;
    return experiment.Launch().message();
  };
  EXPECT_EQ(refusal([](Group& g) -> auto& { return g.aq_ptr; }), "group 0: aq_ptr needs a QuantType with scales for A");
  EXPECT_EQ(refusal([](Group& g) -> auto& { return g.bq_ptr; }), "group 0: bq_ptr needs a QuantType with scales for B");
  EXPECT_EQ(refusal([](Group& g) -> auto& { return g.extras[1].ptr; }),
            "group 0: extras[1].ptr needs an operation that takes it");
}

TYPED_TEST(Arguments, OutputsOfGroupsMayTouchOrInterleaveButNotShareAnElement) {
  for (const auto& [stride, group_stride, apart] :
       {std::tuple(128, 512, true), {128, 511, false}, {256, 128, true}, {256, 127, false}, {255, 128, false}}) {
    Experiment experiment(this->subject, {{4}, {4}}, {.groups = kBatch, .padding = 128});
    experiment.stack.gemm.stride_E = stride;
    experiment.stack.group_stride_E = group_stride;
    EXPECT_EQ(experiment.Launch().message().ends_with("makes the outputs of groups overlap"), !apart) << group_stride;
  }
}

TYPED_TEST(Arguments, ABadWorkspaceIsRefused) {
  for (const Groups groups : {kList, kOffsets}) {
    Experiment experiment(this->subject, {{4}, {4}}, {.groups = groups});
    --experiment.workspace.bytes;
    EXPECT_THAT(Refusal(experiment), HasSubstr("bytes) is smaller than GetWorkSpaceSize ("));
    ++experiment.workspace.bytes;
    Nudge(experiment.workspace.data);
    EXPECT_THAT(Refusal(experiment), HasSubstr("workspace is not aligned to"));
    experiment.workspace.data = nullptr;
    EXPECT_EQ(Refusal(experiment), "workspace is null");
  }
}

using Extras = KernelTest<ConfigAt<kBiasedAQuant>>;

TEST_F(Extras, AreRefusedByName) {
  Experiment experiment(subject, {{4}});
  experiment.list[0].extras[1].stride_n = -1;
  EXPECT_THAT(Refusal(experiment), HasSubstr("group 0: extras[1].stride_n (-1) is negative"));
  experiment.list[0].extras[0].ptr = nullptr;
  EXPECT_EQ(Refusal(experiment), "group 0: extras[0].ptr is null");
}

TEST(WrongDevice, IsRefusedByName) {
  for (int index = kFirstMain; index < kMainSpecialized; ++index) {
    const Subject& subject = SubjectAt(index);
    if (subject.check_device().code() != StatusCode::kWrongDevice) continue;
    Experiment experiment(subject, {{4}});
    const Status status = experiment.Launch();
    EXPECT_EQ(status.code(), StatusCode::kWrongDevice);
    EXPECT_THAT(status.message(), HasSubstr("target: the kernel is for gfx"));
    EXPECT_TRUE(experiment.NothingWasWritten());
    return;
  }
  GTEST_SKIP() << "every target of this build is the device's; a build for several AMD chips runs this";
}

}  // namespace
}  // namespace quilt::test
