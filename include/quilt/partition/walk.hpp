// Walk is the persistent tile scheduler: it yields the Work of one workgroup.
#pragma once

#include "quilt/partition/partials.hpp"

namespace quilt::detail {

// A launch's ids run through the groups in order. In a group of T tiles, id u is tile u % T and slice u / T.
// A workgroup starts where the partitioner says, and then steps by the size of the grid or draws tickets.
template <class Partitioner, class Groups, int kSliceUnit>
class Walk {
  using Problem = typename Partitioner::Problem;
  using T = typename Problem::Target;

 public:
  QUILT_DEVICE Walk(const Groups& groups, typename Groups::Cursor start) : groups_(groups), cursor_(start) {}

  // All threads of `waves` call this together.
  template <class WaveGroup>
  QUILT_DEVICE Work Next(WaveGroup& waves) {
    int ticket = -1;
    const bool first = id_ < 0;
    if (first) {
      id_ = FirstId();
      if constexpr (StreamsK<Partitioner> && T::kScarceScalars) PlanLastWave(kMaxTiles);
    } else if (DrawsTickets<Partitioner> && groups_.counters() != nullptr && !Shares(LastWaveSoFar())) {
      ticket = waves.FromLeader([&] {
        T::AwaitPredecessor();
        return T::FetchAndIncrement(&groups_.counters()->ticket);
      });
      id_ = T::WorkgroupCount() + ticket;
    } else {
      id_ += T::WorkgroupCount();
    }

    // In a shared last wave, the work of a group that gave its own k_batch goes whole to the first of the workgroups
    // that meet it.
    if constexpr (StreamsK<Partitioner> && !T::kScarceScalars) {
      // The rest is planned later, so that the first tile waits only to learn whether its wave is the last.
      if (T::Uniform(last_.first_id) < 0) PlanLastWave(first ? T::WorkgroupCount() - 1 : kMaxTiles);
    }
    const LastWave last = LastWaveSoFar();
    const bool shared = Shares(last);
    if (shared) ResetAfterLastDraw(ticket, last.first_id, waves);
    GroupSpan span;
    for (;;) {
      const int tile = shared ? T::Uniform(tile_++) : 0;
      if (shared && !last.Meets(FirstId(), tile)) break;
      const int id = shared ? last.first_id + tile : id_;
      span = Seek(cursor_, id);
      if (span.rows == 0) break;
      Work work = Locate(span, id);
      if (!shared) return work;
      Work piece = work;
      last.Cut(piece, FirstId(), tile, kSliceUnit);
      if (span.k_batch == 0) return piece;
      if (piece.slice == 0) return work;
    }

    if (!shared) ResetAfterLastDraw(ticket, span.first_id, waves);
    T::AwaitPredecessor();  // the launch must not end before the one that it overlaps
    return {};
  }

 private:
  QUILT_DEVICE static int FirstId() { return Partitioner::FirstId(T::WorkgroupId(), T::WorkgroupCount()); }
  QUILT_DEVICE GroupSpan Seek(typename Groups::Cursor& cursor, int id) const {
    return cursor.Seek(groups_, id, [](const GroupSpan& group) { return Tiles(group) * Slices(group); });
  }

  QUILT_DEVICE LastWave LastWaveSoFar() const {
    if constexpr (!StreamsK<Partitioner>) return {};
    return {T::Uniform(last_.first_id), T::Uniform(last_.tiles), T::Uniform(last_.workgroups)};
  }
  QUILT_DEVICE bool Shares(const LastWave& last) const { return last.workgroups != 0 && id_ >= last.first_id; }

  // One ticket is drawn after each of the `whole_ids` that come before a shared last wave. The workgroup that draws
  // the last leaves the counter at zero, so that one Prepare serves many launches.
  template <class WaveGroup>
  QUILT_DEVICE void ResetAfterLastDraw(int ticket, int whole_ids, WaveGroup& waves) const {
    if (ticket >= 0 && ticket == whole_ids - 1 && waves.IsLeader()) T::StoreGlobal(&groups_.counters()->ticket, 0);
  }

  // Only the device may know how many tiles there are. Plans nothing if there is one with the id `horizon`.
  QUILT_DEVICE void PlanLastWave(int horizon) {
    constexpr Streaming kStreaming = StreamingOf<Partitioner>();
    typename Groups::Cursor scout = cursor_;
    const GroupSpan end = Seek(scout, horizon);
    if (!T::kScarceScalars && end.rows != 0) return;
    const LastWave last = LastWave::Of(end.first_id, T::WorkgroupCount(), kStreaming.max_workgroups,
                                       kStreaming.Pieces(end.depth, end.k_batch));
    // Opaque keeps these, and all that follows from them, out of the scalar registers that main loops need.
    last_ = {T::Opaque(last.first_id), T::Opaque(last.tiles), T::Opaque(last.workgroups)};
    tile_ = T::Opaque(last.workgroups != 0 ? last.FirstTile(Min(FirstId(), last.workgroups)) : 0);
  }

  QUILT_DEVICE static int Tiles(const GroupSpan& span) {
    return static_cast<int>(Partitioner::GridSize(span.rows, span.columns));
  }
  QUILT_DEVICE static int Slices(const GroupSpan& span) {
    return Problem::kOptions.split_k ? SliceCount(span.depth, span.k_batch, kSliceUnit) : 1;
  }

  QUILT_DEVICE static Work Locate(const GroupSpan& span, int id) {
    Work work{.group = span.group, .k = span.first_k, .depth = span.depth, .slices = Slices(span), .tile = id};
    if (work.slices > 1) {
      work.slice = (id - span.first_id) / Tiles(span);
      work.tile = id - work.slice * Tiles(span);
      work.k = SliceStart(span.depth, work.slices, work.slice, kSliceUnit);
      work.depth = SliceStart(span.depth, work.slices, work.slice + 1, kSliceUnit) - work.k;
    }
    const TileIndex index = Partitioner(span.rows, span.columns).GetOutputTileIndex(work.tile - span.first_id);
    constexpr TileRows kRows = RowsOf(Problem::kShape);
    const TileRows::Span rows = TileRows(kRows).Of(index.m, span.rows);
    work.row = span.first_row + rows.first;
    work.rows = rows.count;
    work.column = index.n * Problem::kTileN;
    work.columns = Min(Problem::kTileN, span.columns - work.column);
    work.only_tile = span.rows <= Problem::kTileM ? 1 : 0;
    return work;
  }

  const Groups& groups_;
  typename Groups::Cursor cursor_;
  int id_ = -1;
  LastWave last_{T::kScarceScalars ? 0 : -1};  // until it is planned
  int tile_ = 0;                               // the next of the last wave's
};

}  // namespace quilt::detail
