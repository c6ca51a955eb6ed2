// RapidCheck, seeded. RC_PARAMS="seed=7 max_success=5000" in the environment tries other cases.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <cstdlib>

namespace quilt::test {

inline const int kSeeded = setenv("RC_PARAMS", "seed=1 max_success=100", /*replace=*/0);

// From `low` to `high`, both included. A failure shrinks towards `low`.
inline int Between(int low, int high) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1)); }

}  // namespace quilt::test
