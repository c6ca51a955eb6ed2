// A kernel behind function pointers, and typed suites over ranges of kConfigs.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "support/config.hpp"
#include "support/platform.hpp"

namespace quilt::test {

template <class Groups>
struct Entry {
  std::size_t (*workspace_size)(Groups) = nullptr;
  int (*grid_size)(Groups) = nullptr;
  Status (*launch)(Groups, Workspace, Stream, const LaunchOptions&) = nullptr;
};

struct Subject {
  std::string name;
  std::string absent;  // why this build cannot have the kernel, if it has no target for it
  GemmFormat format{};
  Extent tile{};
  Groups groups = kAny;
  int prefetch = 3;  // the most steps that it loads ahead
  bool has_buffers = false;
  bool short_fp8_sums = false;
  Status (*check_device)() = nullptr;
  Entry<std::span<const QuantGroupedGemmHostArgs>> list{};
  Entry<const StackedGemmHostArgs&> stack{};
};

// kernels.hpp fills these in before main.
Subject& SubjectAt(int index);

// Why the subject cannot run here, or nothing. It fails the test if the build should have the kernel and lacks it.
std::string WhyNot(const Subject& subject);

template <class Index>
class KernelTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const std::string reason = WhyNot(subject); !reason.empty()) GTEST_SKIP() << reason;
  }

  const Subject& subject = SubjectAt(Index::value);
};

// The same over a range of indices.
class SubjectTest : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    if (const std::string reason = WhyNot(subject); !reason.empty()) GTEST_SKIP() << reason;
  }

  const Subject& subject = SubjectAt(GetParam());
};

template <int kIndex>
using ConfigAt = std::integral_constant<int, kIndex>;

template <int kFirst, int... kOffset>
::testing::Types<ConfigAt<kFirst + kOffset>...> MakeRange(std::integer_sequence<int, kOffset...>);

template <int kFirst, int kEnd>
using ConfigRange = decltype(MakeRange<kFirst>(std::make_integer_sequence<int, kEnd - kFirst>{}));

}  // namespace quilt::test
