// Stream-K's arithmetic: how workgroups share the tiles of a launch's last wave.
#pragma once

#include "quilt/problem/work.hpp"

namespace quilt::detail {

inline constexpr int kDefaultStreamDepth = 1024;

// More than a chip runs at once.
template <class Problem>
inline constexpr int kDefaultSharers = Min((1 << 23) / (Problem::kTileM * Problem::kTileN), 2048);

// What a stream-K partitioner allows. Others allow no sharers.
struct Streaming {
  int max_sharers = 0;
  int least_depth = 1;

  // The most pieces, on average, for a tile of a group.
  constexpr int Pieces(int depth, int k_batch) const {
    return k_batch == 0 ? Max(Min(depth / least_depth, max_sharers), 1) : 1;
  }
};

// The tiles lie end to end, each `sharers` long, and each sharer takes a length of `tiles`. There are more sharers
// than tiles, so one meets at most two.
struct LastWave {
  int first_id = 0;
  int tiles = 0;
  int sharers = 0;  // 0 if every tile stays whole

  static constexpr LastWave Of(int ids, int workgroups, int max_sharers, int pieces) {
    const int tiles = ids % workgroups;
    const int most = Min(workgroups, max_sharers);
    if (tiles == 0 || tiles >= most) return {};
    // Whole numbers of sharers for each tile save them a second piece, which is worth leaving an eighth idle.
    const int aligned = tiles * Min(most / tiles, pieces);
    const int sharers = pieces <= most / tiles || 8 * aligned >= 7 * most ? aligned : most;
    return {ids - tiles, tiles, sharers > tiles ? sharers : 0};
  }

  constexpr int FirstTile(int sharer) const { return sharer * tiles / sharers; }
  constexpr bool Meets(int sharer, int tile) const { return sharer < sharers && tile * sharers < (sharer + 1) * tiles; }

  // Narrows the whole of a tile to one sharer's piece, in whole units. No two pieces have the same sharer + tile, so
  // that is the piece's slot.
  constexpr void Cut(Work& work, int sharer, int tile, int unit) const {
    const int units = CeilDiv(work.depth, unit);
    const auto start = [&](int who) {
      const int place = Min(Max(who * tiles - tile * sharers, 0), sharers);
      return Min(work.depth, (units / sharers * place + units % sharers * place / sharers) * unit);
    };
    const int first = tile * sharers / tiles;
    work.k = start(sharer);
    work.depth = start(sharer + 1) - work.k;
    work.slice = sharer - first;
    work.slices = ((tile + 1) * sharers - 1) / tiles - first + 1;
    work.slot = first + tile;
  }
};

}  // namespace quilt::detail
