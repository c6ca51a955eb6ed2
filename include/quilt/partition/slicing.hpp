// Splits a tile's K among workgroups, and adds up what they compute.
#pragma once

#include "quilt/partition/partial_sums.hpp"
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
// Returns whether this team now holds the tile's total.
template <class Partitioner, class Groups, class Accumulator, class Team>
QUILT_DEVICE bool CombineSlices(const Groups& groups, const Group& group, const Work& work, Accumulator& sums,
                                Team& team) {
  using T = typename Partitioner::Problem::Target;
  if (work.slices == 1) [[likely]]
    return true;
  const PartialSums<typename Partitioner::Problem, Accumulator> partials(
      groups, group, work, StreamsK<Partitioner> && work.slot >= 0, team.Index() * Team::kRows);
  partials.Store(work.slice, sums);
  T::FenceTeam();
  const int last = team.FromLeader([&] {
    int* const arrivals = groups.counters()->Arrivals() + std::int64_t{work.tile} * Team::kCount + team.Index();
    T::AwaitPredecessor();
    if (T::CountArrival(arrivals) != work.slices - 1) return 0;
    T::StoreGlobal(arrivals, 0);
    return 1;
  });
  if (last == 0) return false;
  T::FenceTeam();
  partials.AddUp(work.slices, sums);
  return true;
}

}  // namespace quilt::detail
