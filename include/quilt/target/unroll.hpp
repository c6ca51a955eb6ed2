// Cycle is a loop with an early exit, whose index is a constant in each turn.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt::detail {

// Calls turn(0) to turn(kCount - 1) round and round, until one returns false. nvcc may leave such a loop rolled,
// whatever it is told, while clang makes better code of the loop than of its turns written out.
template <int kCount, class Turn>
QUILT_DEVICE void Cycle(Turn turn) {
  QUILT_NO_UNROLL
  for (;;) {
#if defined(__CUDACC__)
    const auto round = [&]<int... kIndex>(std::integer_sequence<int, kIndex...>)
                           QUILT_LAMBDA { return (turn(kIndex) && ...); };
    if (!round(std::make_integer_sequence<int, kCount>{})) return;
#else
    QUILT_UNROLL
    for (int index = 0; index < kCount; ++index) {
      if (!turn(index)) return;
    }
#endif
  }
}

}  // namespace quilt::detail
