// One launch of a stack with any row layout and any fused steps, checked against plain loops.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "support/subject.hpp"

namespace quilt::test {

enum class Rows : std::uint8_t { kOffsets, kMasked, kContiguous, kIndexed };

// What a kernel cannot do is left out: only a fused one gets a bias, say. One that gathers always gets ids.
struct FusedCase {
  Rows layout = Rows::kOffsets;
  std::vector<int> rows = {3, 0, 70, 17};
  int n = 288;
  int k = 256;
  int block_rows = 16;
  int k_batch = 1;
  bool bias = false;
  bool weights = false;
  bool scatter = false;
  bool holes = false;  // padding amid a group: in blocks after its fifth row, and else by an id
  bool interleaved = false;
  Activation activation = Activation::kSilu;
  int skip_n = 0;
  int skip_k = 0;
  int max_workgroups = 0;
  std::function<void(StackedGemmHostArgs&)> edit{};
};

// Fails with the refusal's message, if there is one and nothing was written. `own_gate` stands for gate - up / 2.
::testing::AssertionResult Fuses(const Subject& subject, FusedCase the_case, bool own_gate = false);

}  // namespace quilt::test
