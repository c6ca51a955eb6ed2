// In local k-slicing, waves of one workgroup take different parts of K, and then add up their accumulators through LDS.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt::detail {

// Slice 0 ends with the total, added in the order of the slices. `scratch` holds all the others, and `meet` is a
// barrier of all slices. `thread` counts within its slice of kThreads.
template <class T, int kSlices, int kThreads, class Accumulator, class Meet>
QUILT_DEVICE void SumKSlices(Accumulator& acc, int slice, int thread, std::byte* scratch, Meet meet) {
  QUILT_ORDERED_MATH
  using Four = Vector<typename Accumulator::Value, 4>;
  constexpr int kFours = sizeof(acc.fragments) / sizeof(Four);
  constexpr int kEach = Accumulator::Rows::kPerFragment * Accumulator::Columns::kPerFragment;
  const auto sum = [&](int i) QUILT_LAMBDA -> auto& {
    return acc
        .fragments[i / kEach / Accumulator::kSecondFragments][i / kEach % Accumulator::kSecondFragments][i % kEach];
  };
  const auto place = [&](int from, int i) QUILT_LAMBDA {
    return reinterpret_cast<Four*>(scratch) + ((from - 1) * kFours + i) * kThreads + thread;
  };

  if (slice != 0) {
    QUILT_UNROLL
    for (int i = 0; i < kFours; ++i)
      T::StoreLds(place(slice, i), Four{{sum(4 * i), sum(4 * i + 1), sum(4 * i + 2), sum(4 * i + 3)}});
  }
  meet();
  if (slice != 0) return;
  QUILT_NO_UNROLL
  for (int from = 1; from < kSlices; ++from) {
    QUILT_UNROLL
    for (int i = 0; i < kFours; ++i) {
      const Four four = T::LoadLds(place(from, i));
      QUILT_UNROLL
      for (int j = 0; j < 4; ++j) sum(4 * i + j) += four[j];
    }
  }
}

}  // namespace quilt::detail
