// Split-K and stream-K cut a tile's K into slices, and add up their partial accumulators through the workspace.
#pragma once

#include "quilt/partition/last_wave.hpp"
#include "quilt/problem/footprint.hpp"

namespace quilt::detail {

// Slices are whole numbers of `unit`, and none is empty, however large k_batch is.
constexpr int SliceCount(int depth, int k_batch, int unit) { return Max(1, Min(k_batch, CeilDiv(depth, unit))); }

// The first `units % slices` slices are one unit longer than the others.
constexpr int SliceStart(int depth, int slices, int slice, int unit) {
  const int units = CeilDiv(depth, unit);
  return Min(depth, (units / slices * slice + Min(slice, units % slices)) * unit);
}

// A gated tile keeps all its columns, because the valid ones are not its first.
template <class Problem>
inline constexpr int kPartialColumns = Problem::kOptions.gated ? Problem::kTileN : 16;

// Split-K stores partials among the rows of their group, and stream-K in slots that go down from the first group's.
// Fragments of 16 x 16 lie as they do in registers, so a lane moves four values at a time.
template <class Problem, class Accumulator>
class Partials {
  using T = typename Problem::Target;
  using Value = typename Accumulator::Value;
  using Four = Vector<Value, 4>;
  static constexpr int kEach = 16 * 16 / T::kWaveSize / 4;  // a lane's fours in a fragment
  static constexpr int kAcross = Accumulator::Columns::kFragments;
  static constexpr int kFours = Accumulator::Rows::kFragments * kAcross * kEach;

 public:
  // `first_row` is where the wave group starts in its tile.
  template <class Groups>
  QUILT_DEVICE Partials(const Groups& groups, const Group& group, const Work& work, bool in_slots, int first_row)
      : last_row_((work.rows - 1) / 16 * 16), last_column_(RoundUp(work.columns, kPartialColumns<Problem>) - 16) {
    constexpr std::int64_t kSlot = Problem::kTileM * std::int64_t{Problem::kTileN};
    const auto width = RoundUp(group.N, kPartialColumns<Problem>);
    row_pitch_ = in_slots ? Problem::kTileN : work.slices * width;
    slice_pitch_ = in_slots ? -kSlot : 16 * width;
    corner_ = reinterpret_cast<Value*>(groups.Partials(in_slots ? 0 : work.group)) + 4 * T::LaneId() +
              (in_slots ? first_row * row_pitch_ - (work.slot + 1) * kSlot
                        : work.row / 16 * 16 * row_pitch_ + 16 * std::int64_t{work.column});
  }

  QUILT_DEVICE void Store(int slice, Accumulator& acc) const {
    QUILT_UNROLL
    for (int i = 0; i < kFours; ++i) {
      if (Row(acc, i) > last_row_ || Column(acc, i) > last_column_) continue;
      T::StoreGlobal(Place(acc, slice, i), Four{{Sum(acc, i, 0), Sum(acc, i, 1), Sum(acc, i, 2), Sum(acc, i, 3)}});
    }
  }

  // The launch's end waits for this, so it keeps many loads in flight, from several slices if the tile is small.
  QUILT_DEVICE void AddUp(int slices, Accumulator& acc) const {
    QUILT_ORDERED_MATH
    constexpr int kInFlight = 16;
    constexpr int kAtOnce = Min(Max(kInFlight / kFours, 1), 4);
    acc.fragments = {};
    QUILT_NO_UNROLL
    for (int slice = 0; slice < slices; slice += kAtOnce) {
      QUILT_UNROLL
      for (int first = 0; first < kAtOnce * kFours; first += kInFlight) {
        const int end = Min(first + kInFlight, kAtOnce * kFours);
        Array<Four, kInFlight> loaded;
        QUILT_UNROLL
        for (int i = first; i < end; ++i)
          loaded[i - first] = T::LoadGlobal(Place(acc, Min(slice + i / kFours, slices - 1), i % kFours));
        QUILT_UNROLL
        for (int i = 4 * first; i < 4 * end; ++i) {
          if (slice + i / 4 / kFours < slices) Sum(acc, i / 4 % kFours, i % 4) += loaded[i / 4 - first][i % 4];
        }
      }
    }
  }

 private:
  QUILT_DEVICE static int Row(const Accumulator& acc, int four) { return acc.rows.Fragment(four / kEach / kAcross); }
  QUILT_DEVICE static int Column(const Accumulator& acc, int four) {
    return acc.columns.Fragment(four / kEach % kAcross);
  }
  QUILT_DEVICE static Value& Sum(Accumulator& acc, int four, int index) {
    return acc.Fragment(four / kEach / kAcross, four / kEach % kAcross)[four % kEach * 4 + index];
  }

  // Fragments past the tile's last repeat it; their results are never stored.
  QUILT_DEVICE Four* Place(const Accumulator& acc, int slice, int four) const {
    Value* const row = corner_ + slice * slice_pitch_ + Min(Row(acc, four), last_row_) * row_pitch_;
    return reinterpret_cast<Four*>(row + 16 * Min(Column(acc, four), last_column_)) + four % kEach * T::kWaveSize;
  }

  Value* corner_;
  std::int64_t row_pitch_;
  std::int64_t slice_pitch_;
  int last_row_;
  int last_column_;
};

// The last slice to arrive adds them all in slice order, so the result does not depend on timing and nobody waits.
// Returns whether this wave group now holds the tile's total.
template <class Partitioner, class Groups, class Accumulator, class WaveGroup>
QUILT_DEVICE bool CombineSlices(const Groups& groups, const Group& group, const Work& work, Accumulator& acc,
                                WaveGroup& waves) {
  using T = typename Partitioner::Problem::Target;
  if (work.slices == 1) [[likely]]
    return true;
  const bool in_slots = StreamsK<Partitioner> && work.slot >= 0;
  const Partials<typename Partitioner::Problem, Accumulator> partials(groups, group, work, in_slots,
                                                                      waves.Index() * WaveGroup::kRows);
  partials.Store(work.slice, acc);
  T::FenceArrival();
  const int last = waves.FromLeader([&] {
    const int counter = in_slots ? work.slot : StreamingOf<Partitioner>().MostSlots() + work.tile;
    int* const arrivals = groups.counters()->Arrivals() + std::int64_t{counter} * WaveGroup::kCount + waves.Index();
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
