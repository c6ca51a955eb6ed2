// These partitioners fix the order of a group's tiles. Workgroups take their ids in turn.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt {
namespace detail {

// Renumbers `count` items that are dealt to XCDs in turn, so that each XCD's are contiguous.
constexpr int PlaceByXcd(int index, int count, int xcds) {
  const int xcd = index % xcds;
  return xcd * (count / xcds) + Min(xcd, count % xcds) + index / xcds;
}

template <class Partitioner>
concept DrawsTickets = Partitioner::kDrawsTickets;

template <class Partitioner>
concept StreamsK = Partitioner::kStreamDepth > 0;

}  // namespace detail

struct TileIndex {
  int m;
  int n;
};

// Every partitioner derives from this, and adds `TileIndex GetOutputTileIndex(int id) const`, a one-to-one map from the
// ids below GridSize(M, N). A partitioner knows nothing of groups.
template <class GemmProblem>
class TileGrid {
 public:
  using Problem = GemmProblem;
  // NOLINTBEGIN(readability-identifier-naming): these are CK Tile's names
  static constexpr int MPerBlock = Problem::kTileM;
  static constexpr int NPerBlock = Problem::kTileN;
  static constexpr int KPerBlock = Problem::kTileK;
  // NOLINTEND(readability-identifier-naming)

  constexpr TileGrid(int m, int n) : tiles_m_(detail::CeilDiv(m, MPerBlock)), tiles_n_(detail::CeilDiv(n, NPerBlock)) {}

  static constexpr std::int64_t GridSize(int m, int n) {
    return std::int64_t{detail::CeilDiv(m, MPerBlock)} * detail::CeilDiv(n, NPerBlock);
  }
  static constexpr int GetLoopNum(int k) { return detail::CeilDiv(k, KPerBlock); }
  // Returns the id at which a workgroup starts. It is a one-to-one map of the numbers below `workgroups`.
  static constexpr int FirstId(int workgroup, int /*workgroups*/) { return workgroup; }

  constexpr int TilesM() const { return tiles_m_; }
  constexpr int TilesN() const { return tiles_n_; }

 private:
  int tiles_m_;
  int tiles_n_;
};

// Tiles go row by row, so neighbours share their rows of A.
template <class Problem>
struct GemmTile1DPartitioner : TileGrid<Problem> {
  using TileGrid<Problem>::TileGrid;

  constexpr TileIndex GetOutputTileIndex(int id) const { return {id / this->TilesN(), id % this->TilesN()}; }
};

// Tiles go in the order in which a GPU starts a grid of TilesM by TilesN: x runs fastest.
template <class Problem>
struct GemmTile2DPartitioner : TileGrid<Problem> {
  using TileGrid<Problem>::TileGrid;

  static constexpr TileIndex GetOutputTileIndex(int x, int y) { return {x, y}; }
  constexpr TileIndex GetOutputTileIndex(int id) const {
    return GetOutputTileIndex(id % this->TilesM(), id / this->TilesM());
  }
};

// A chip deals workgroups in turn to kXcds XCDs (CK Tile's GroupNum), each with its own L2. Here each XCD gets a
// contiguous range of an order that walks bands of kBand tile rows (M01), column by column.
template <class Problem, int kXcds = 8, int kBand = 4>
struct GemmSpatiallyLocalTilePartitioner : TileGrid<Problem> {
  static_assert(kXcds > 0 && kBand > 0, "the numbers of XCDs and of rows in a band must be positive");
  using TileGrid<Problem>::TileGrid;

  constexpr TileIndex GetOutputTileIndex(int id) const {
    const int place = detail::PlaceByXcd(id, this->TilesM() * this->TilesN(), kXcds);
    // Most groups of experts are small, and a launch's start waits for these divisions.
    if (this->TilesM() == 1) return {0, place};
    const int top = this->TilesM() <= kBand ? 0 : place / this->TilesN() / kBand * kBand;
    const int height = detail::Min(kBand, this->TilesM() - top);
    const int in_band = place - top * this->TilesN();
    return {top + in_band % height, in_band / height};
  }
};

// This adapts any partitioner to a group whose ids start at `block_start`.
template <class Partitioner>
struct OffsettedTile1DPartitioner : Partitioner {
  using Partitioner::Partitioner;

  static constexpr TileIndex GetOffsetedTileIndex(int block_start, int m, int n, int block_id) {
    return Partitioner(m, n).GetOutputTileIndex(block_id - block_start);
  }
};

}  // namespace quilt
