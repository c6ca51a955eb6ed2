// RowGrid deals rows to the lanes of the small kernels around a GEMM.
#pragma once

#include "quilt/kernel/launch.hpp"

namespace quilt::detail {

inline constexpr int kRowThreads = 256;

// Checks packed or strided rows, gives them their default stride, and tells the simulator of them.
template <class Element, class Permit>
Status CheckRows(std::string_view name, const Element* data, std::int64_t rows, std::int64_t length,
                 std::int64_t& stride, Permit& permit) {
  if (stride == 0) stride = length;
  const Footprint footprint{name, name, data, sizeof(Element), rows, length, "its rows' length", stride};
  QUILT_TRY(CheckFootprint(footprint));
  permit.Add(data, footprint.Elements() * sizeof(Element));
  return {};
}

template <class Element, class Permit>
Status CheckTable(std::string_view name, const Element* data, std::int64_t length, Permit& permit) {
  std::int64_t stride = 0;
  return CheckRows(name, data, 1, length, stride, permit);
}

inline Status CheckRowGrid(std::int64_t rows, std::int64_t columns) {
  QUILT_TRY(CheckRange("columns", columns, 0, kMaxExtent));
  return CheckRange("rows times columns / 128", rows * CeilDiv(columns, kQuantizedBlock), 0, kMaxTiles);
}

// Sixteen lanes take a piece of a row, which is kRuns blocks of 128: a run of each for every lane.
template <int kRuns>
struct RowGrid {
  static constexpr int kLanes = kQuantizedBlock / kRunLength;
  static constexpr int kPiece = kRuns * kQuantizedBlock;

  static std::int64_t Workgroups(std::int64_t rows, std::int64_t columns) {
    return CeilDiv(rows * CeilDiv(columns, kPiece), kRowThreads / kLanes);
  }

  // Calls visit(row, column) for the lane's first run of each piece, in whole waves. A lane with no piece left gets a
  // column past the end of the last row.
  template <class T, class Visit>
  QUILT_DEVICE static void ForEach(int workgroup, std::int64_t rows, std::int64_t columns, Visit visit) {
    const auto across = static_cast<unsigned>(CeilDiv(columns, kPiece));
    const unsigned pieces = static_cast<unsigned>(rows) * across;
    QUILT_NO_UNROLL
    for (unsigned first = workgroup * (kRowThreads / kLanes); first < pieces;
         first += T::WorkgroupCount() * (kRowThreads / kLanes)) {
      const unsigned piece = Min(first + T::ThreadId() / kLanes, pieces);
      const unsigned row = Min(piece, pieces - 1) / across;
      visit(static_cast<int>(row),
            static_cast<int>(piece - row * across) * kPiece + T::ThreadId() % kLanes * kRunLength);
    }
  }
};

}  // namespace quilt::detail
