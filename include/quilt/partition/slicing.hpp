// Splits a tile's K among workgroups, and adds up what they compute.
#pragma once

#include "quilt/partition/partials.hpp"
#include "quilt/partition/tile_partitioners.hpp"

namespace quilt::detail {

// Slices are whole numbers of `unit`, and none is empty, however large k_batch is.
constexpr int SliceCount(int depth, int k_batch, int unit) { return Max(1, Min(k_batch, CeilDiv(depth, unit))); }

// The first `units % slices` slices are one unit longer than the others.
constexpr int SliceStart(int depth, int slices, int slice, int unit) {
  const int units = CeilDiv(depth, unit);
  return Min(depth, (units / slices * slice + Min(slice, units % slices)) * unit);
}

// The last slice to arrive adds them all in slice order, so the result does not depend on timing and nobody waits.
// Returns whether this wave group now holds the tile's total.
template <class Partitioner, class Groups, class Accumulator, class WaveGroup>
QUILT_DEVICE bool CombineSlices(const Groups& groups, const Group& group, const Work& work, Accumulator& acc,
                                WaveGroup& waves) {
  using T = typename Partitioner::Problem::Target;
  if (work.slices == 1) [[likely]]
    return true;
  const Partials<typename Partitioner::Problem, Accumulator> partials(
      groups, group, work, StreamsK<Partitioner> && work.slot >= 0, waves.Index() * WaveGroup::kRows);
  partials.Store(work.slice, acc);
  T::FenceArrival();
  const int last = waves.FromLeader([&] {
    int* const arrivals = groups.counters()->Arrivals() + std::int64_t{work.tile} * WaveGroup::kCount + waves.Index();
    T::AwaitPredecessor();
    if (T::CountArrival(arrivals) != work.slices - 1) return 0;
    T::StoreGlobal(arrivals, 0);
    return 1;
  });
  if (last == 0) return false;
  T::FenceArrival();
  partials.AddUp(work.slices, acc);
  return true;
}

}  // namespace quilt::detail
