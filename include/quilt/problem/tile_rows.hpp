// Tiles divide a group's rows, and each is multiplied by the loop of the lowest height that holds its own.
#pragma once

#include "quilt/target/control_flow.hpp"

namespace quilt::detail {

// This is a TileShape's heights, with the defaults filled in.
struct TileRows {
  int least;
  int step;
  int most;

  constexpr bool HasSeveralHeights() const { return least != most; }
  constexpr int HeightFor(int rows) const { return Max(RoundUp(rows, step), least); }

  struct Span {
    int first;
    int count;
  };
  // Two tiles share their rows evenly, because a thin one would spend its time waiting for B. With several heights, so
  // do the last two of more.
  constexpr Span Of(int tile, int group_rows) const {
    const int whole = least == most ? 0 : Min(tile, Max(CeilDiv(group_rows, most) - 2, 0));
    const int rest = group_rows - whole * most;
    const int height = rest > most && rest <= 2 * most ? RoundUp(CeilDiv(rest, 2), step) : most;
    return {whole * most + (tile - whole) * height, Min(height, rest - (tile - whole) * height)};
  }
};

constexpr TileRows RowsOf(const TileShape& shape) {
  if (shape.heights.least == 0) return {shape.block.m, 16, shape.block.m};
  return {shape.heights.least, shape.heights.step, shape.block.m};
}

// Calls visit with the lowest height that holds `rows`, as a constant. Every jump on the way to a loop may miss the
// instruction cache, so the search bisects.
template <class T, int kLeast, int kStep, int kMost, class Visit>
QUILT_DEVICE void WithHeight(int rows, Visit visit) {
  constexpr int kMiddle = kLeast + (kMost - kLeast) / 2 / kStep * kStep;
  if constexpr (kLeast >= kMost) {
    visit(std::integral_constant<int, kMost>{});
  } else {
    Either<T>(
        rows <= kMiddle, [&]() QUILT_LAMBDA { WithHeight<T, kLeast, kStep, kMiddle>(rows, visit); },
        [&]() QUILT_LAMBDA { WithHeight<T, kMiddle + kStep, kStep, kMost>(rows, visit); });
  }
}

}  // namespace quilt::detail
