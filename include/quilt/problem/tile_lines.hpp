// TileLines maps a tile-local row or column to its global index: clamped, gathered, or split into gate and up.
#pragma once

#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"

namespace quilt::detail {

// Each map gives an index from its `base` that is below `span`. A line past the operand's edge repeats a valid one, and
// its results are never stored.
template <bool kOfA>
struct PlainLines {
  int base;
  int span;

  constexpr PlainLines(const Group& /*group*/, const Work& work)
      : base(kOfA ? work.row : work.column), span(kOfA ? work.rows : work.columns) {}
  constexpr int operator()(int line, int run = 1) const { return Min(line, span - run); }
  constexpr bool ComeInRunsOf(int run) const { return span % run == 0; }
};

template <class T>
class GatheredRows {
 public:
  int base = 0;
  int span;

  QUILT_DEVICE GatheredRows(const Group& group, const Work& work)
      : span(static_cast<int>(NamedRows(group, group.ids.per_row_A))),
        ids_(group.ids.ptr + work.row),
        last_(work.rows - 1),
        per_row_(static_cast<unsigned>(group.ids.per_row_A)) {}

  QUILT_DEVICE int operator()(int row) const {
    return static_cast<int>(Min<unsigned>(T::LoadGlobal(ids_ + Min(row, last_)) / per_row_, span - 1));
  }

 private:
  const std::int32_t* ids_;
  int last_;
  unsigned per_row_;
};

// A tile is kHalf gates and then their ups, or else as many pairs. For scales that kUnit columns share, the gates and
// the ups are each counted in whole units.
template <int kHalf, int kUnit>
struct GatedColumns {
  int base = 0;
  int span;
  int first;  // what to add to a column in each half of the tile
  int second;

  QUILT_FLATTEN constexpr GatedColumns(const Group& group, const Work& work)
      : span(static_cast<int>(GatedUnits(group, kUnit)) * kUnit), first(Start(group, work)), second(first) {
    if (!group.fusion.interleaved) second += span / 2 - kHalf;
  }

  constexpr int operator()(int column, int run = 1) const {
    return Max(Min(column + (column < kHalf ? first : second), span - run), 0);
  }
  constexpr bool ComeInRunsOf(int run) const { return (span | first | second) % run == 0; }

 private:
  static constexpr int Start(const Group& group, const Work& work) {
    const int shift = group.fusion.interleaved ? 0 : 1;
    return (work.column >> shift) - static_cast<int>(group.fusion.skip_N >> shift) / kUnit * kUnit;
  }
};

// Here all gates have one scale, and all ups another.
template <int kHalf>
struct GatedColumns<kHalf, ScaleBlock::kWhole> {
  int base = 0;
  bool interleaved;

  constexpr GatedColumns(const Group& group, const Work& /*work*/) : interleaved(group.fusion.interleaved) {}
  constexpr int operator()(int column) const { return interleaved ? column % 2 : Min(column / kHalf, 1); }
};

template <class Problem, bool kOfA>
inline constexpr bool kMapsLines = kOfA ? Problem::kOptions.gather_a : Problem::kOptions.gated;

template <class Problem, bool kOfA, int kUnit = 1>
using TileLines = std::conditional_t<
    !kMapsLines<Problem, kOfA>, PlainLines<kOfA>,
    std::conditional_t<kOfA, GatheredRows<typename Problem::Target>, GatedColumns<Problem::kTileN / 2, kUnit>>>;

}  // namespace quilt::detail
