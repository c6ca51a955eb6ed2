// Cycle is a loop with an early exit, whose index is a constant in each turn.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt::detail {

// Calls turn(0) to turn(kCount - 1) round and round, until one returns false. nvcc may leave such a loop rolled,
// whatever it is told, while clang makes better code of the loop than of its turns written out.
#if defined(__CUDACC__)

template <int kCount, int kIndex = 0, class Turn>
QUILT_DEVICE bool TakeTurns(Turn& turn) {
  if constexpr (kIndex == kCount) {
    return true;
  } else {
    return turn(kIndex) && TakeTurns<kCount, kIndex + 1>(turn);
  }
}

template <int kCount, class Turn>
QUILT_DEVICE void Cycle(Turn turn) {
  QUILT_NO_UNROLL
  while (TakeTurns<kCount>(turn)) {
  }
}

#else

template <int kCount, class Turn>
QUILT_DEVICE void Cycle(Turn turn) {
  QUILT_NO_UNROLL
  for (;;) {
    QUILT_UNROLL
    for (int index = 0; index < kCount; ++index) {
      if (!turn(index)) return;
    }
  }
}

#endif

}  // namespace quilt::detail
