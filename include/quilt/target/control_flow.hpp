// These are a branch and a loop, each in the form from which a target's compiler makes the best code.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt::detail {

// Calls yes or no, by a condition that all lanes share. For AMD, clang lays the arms of an if-else end to end, and so
// holds all that the second reads through the first: a whole accumulator, say. Two unrelated tests need no such copy.
template <class T, class Yes, class No>
QUILT_DEVICE void Either(bool condition, Yes yes, No no) {
  if constexpr (T::kChainsBranches) {
    if (condition) yes();
    if (T::Uniform(T::Opaque(static_cast<int>(condition))) == 0) no();
  } else if (condition) {
    yes();
  } else {
    no();
  }
}

template <int kCount, int kIndex = 0, class Turn>
QUILT_DEVICE bool TakeTurns(Turn& turn) {
  if constexpr (kIndex == kCount) {
    return true;
  } else {
    return turn(kIndex) && TakeTurns<kCount, kIndex + 1>(turn);
  }
}

// Calls turn(0) to turn(kCount - 1) round and round, until one returns false. The turns are written out, because a
// compiler may leave such a loop rolled, whatever it is told.
template <int kCount, class Turn>
QUILT_DEVICE void Cycle(Turn turn) {
  QUILT_NO_UNROLL
  while (TakeTurns<kCount>(turn)) {
  }
}

}  // namespace quilt::detail
