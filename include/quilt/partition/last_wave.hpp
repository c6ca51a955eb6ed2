// Stream-K lays the last wave's K loops end to end and cuts them into equal pieces, one for each workgroup.
#pragma once

#include "quilt/partition/tile_partitioners.hpp"
#include "quilt/problem/work.hpp"

namespace quilt::detail {

inline constexpr int kDefaultStreamDepth = 1024;

// The default is more than a chip runs at once.
template <class Problem>
inline constexpr int kDefaultStreamWorkgroups = Min((1 << 23) / (Problem::kTileM * Problem::kTileN), 2048);

// These are a stream-K partitioner's limits. Any other partitioner allows no workgroups.
struct Streaming {
  int max_workgroups = 0;
  int least_depth = 1;

  constexpr int MostSlots() const { return 2 * max_workgroups; }

  // Returns the most pieces into which the mean tile is cut.
  constexpr int Pieces(int depth, int k_batch) const {
    return k_batch == 0 ? Max(Min(depth / least_depth, max_workgroups), 1) : 1;
  }
};

template <class Partitioner>
constexpr Streaming StreamingOf() {
  if constexpr (StreamsK<Partitioner>) return {Partitioner::kStreamWorkgroups, Partitioner::kStreamDepth};
  return {};
}

// Lengths are scaled so that a tile is `workgroups` long and a workgroup's piece is `tiles` long. There are more
// workgroups than tiles, so a piece meets at most two.
struct LastWave {
  int first_id = 0;
  int tiles = 0;
  int workgroups = 0;  // 0 if every tile stays whole

  static constexpr LastWave Of(int ids, int grid, int max_workgroups, int pieces) {
    const int tiles = ids % grid;
    const int most = Min(grid, max_workgroups);
    if (tiles == 0 || tiles >= most) return {};
    // With a whole number of workgroups for each tile, none meets two. That is worth leaving an eighth of them idle.
    const int aligned = tiles * Min(most / tiles, pieces);
    const int workgroups = pieces <= most / tiles || 8 * aligned >= 7 * most ? aligned : most;
    return {ids - tiles, tiles, workgroups > tiles ? workgroups : 0};
  }

  constexpr int FirstTile(int workgroup) const { return workgroup * tiles / workgroups; }
  constexpr bool Meets(int workgroup, int tile) const {
    return workgroup < workgroups && tile * workgroups < (workgroup + 1) * tiles;
  }

  // Narrows a tile to one workgroup's piece, in whole units of K. The piece's slot is workgroup + tile, which is
  // unique.
  constexpr void Cut(Work& work, int workgroup, int tile, int unit) const {
    const int units = CeilDiv(work.depth, unit);
    const auto start = [&](int who) {
      const int place = Min(Max(who * tiles - tile * workgroups, 0), workgroups);
      return Min(work.depth, (units / workgroups * place + units % workgroups * place / workgroups) * unit);
    };
    const int first = tile * workgroups / tiles;
    work.k = start(workgroup);
    work.depth = start(workgroup + 1) - work.k;
    work.slice = workgroup - first;
    work.slices = ((tile + 1) * workgroups - 1) / tiles - first + 1;
    work.slot = first + tile;
  }
};

}  // namespace quilt::detail
