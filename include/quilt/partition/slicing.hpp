// Splits a tile's K among workgroups, and adds up what they compute.
#pragma once

#include <cstddef>
#include <cstdint>

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/partition/tile_partitioners.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"

namespace quilt::detail {

// Slices are whole numbers of `unit`, and none is empty, however large k_batch is.
constexpr int SliceCount(int depth, int k_batch, int unit) { return Max(1, Min(k_batch, CeilDiv(depth, unit))); }

// The first `units % slices` slices are one unit longer than the others.
constexpr int SliceStart(int depth, int slices, int slice, int unit) {
  const int units = CeilDiv(depth, unit);
  return Min(depth, (units / slices * slice + Min(slice, units % slices)) * unit);
}

// Each slice leaves its sums in the workspace: as [slice][M][N] of its group, or for stream-K as a tile in one of the
// slots that go down from the first group's. The last to arrive adds them in slice order, so the result does not depend
// on timing and nobody waits. Returns whether this team now holds the tile's total.
template <class Partitioner, class Groups, class Accumulator, class Team>
QUILT_DEVICE bool CombineSlices(const Groups& groups, const Group& group, const Work& work, Accumulator& sums,
                                Team& team) {
  using T = typename Partitioner::Problem::Target;
  using Value = typename Accumulator::Value;
  constexpr std::int64_t kSlotColumns = Partitioner::Problem::kTileN;
  constexpr std::int64_t kSlotSums = Partitioner::Problem::kTileM * kSlotColumns;
  if (work.slices == 1) [[likely]]
    return true;

  const bool in_slots = StreamsK<Partitioner> && work.slot >= 0;
  const std::int64_t row_pitch = in_slots ? kSlotColumns : group.N;
  const std::int64_t slice_pitch = in_slots ? -kSlotSums : group.M * group.N;
  const std::int64_t start =
      in_slots ? -(work.slot + 1) * kSlotSums + team.Index() * Team::kInset : work.row * group.N + work.column;

  // A row has one pointer and one length, and its sums are at constant distances from them. Opaque keeps the
  // compiler from holding an address for every sum through the loop over slices.
  const auto for_each_partial = [&](int slice, auto visit) QUILT_LAMBDA {
    const int column = sums.columns[0];
    Value* const corner =
        reinterpret_cast<Value*>(groups.Partials(in_slots ? 0 : work.group)) + start + slice * slice_pitch + column;
    QUILT_UNROLL
    for (int i = 0; i < Accumulator::Rows::kCount; ++i) {
      Value* const line = T::Opaque(corner + sums.rows[i] * row_pitch);
      const int length = T::Opaque(sums.rows[i] < work.rows ? work.columns - column : 0);
      QUILT_UNROLL
      for (int j = 0; j < Accumulator::Columns::kCount; ++j)
        visit(sums(i, j), line, typename Accumulator::Columns{}[j], length);
    }
  };

  for_each_partial(work.slice, [](Value& sum, auto... place) QUILT_LAMBDA { T::StorePartial(place..., sum); });
  T::FenceDevice();
  const int last = team.FromLeader([&] {
    int* const arrivals = groups.counters()->Arrivals() + std::int64_t{work.tile} * Team::kCount + team.Index();
    T::AwaitPredecessor();
    T::FenceDevice();
    if (T::FetchAndIncrement(arrivals) != work.slices - 1) return 0;
    T::StoreGlobal(arrivals, 0);
    T::FenceDevice();
    return 1;
  });
  if (last == 0) return false;

  T::FenceDevice();
  sums.fragments = {};
  QUILT_NO_UNROLL
  for (int slice = 0; slice < work.slices; ++slice) {
    for_each_partial(slice, [](Value& sum, auto... place) QUILT_LAMBDA { sum += T::LoadPartial(place...); });
  }
  return true;
}

}  // namespace quilt::detail
