// This atom says which lane holds what in NVIDIA's warp-level matrix instruction.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

// It is two m16n8 instructions side by side, 32 bytes deep. WGMMA's accumulator has the same pattern.
template <DataType kOperandType>
struct PtxAtom {
  static constexpr std::string_view kFamily = "ptx";
  static constexpr DataType kType = kOperandType;
  static constexpr int kRuns = 2;
  static constexpr int kOperandBytes = 16;
  // Fragments move as four 8 x 8 matrices (ldmatrix, stmatrix): lane l names a row of matrix l / 8, and
  // word w of lane l is word l % 4 of the row that lane 8 w + l / 4 named.
  static constexpr bool kMovesMatrices = true;
  static constexpr FragmentSource Source(Slot slot, int lane) {
    if (slot == Slot::kFirst) return {lane % 16, lane / 16};
    return {lane % 8 + lane / 16 * 8, lane / 8 % 2};
  }

  static constexpr int Count(Slot slot) { return slot == Slot::kFirst ? 2 : 4; }
  static constexpr int Adjacent(Slot slot) { return slot == Slot::kFirst ? 1 : 2; }
  static constexpr int Row(Slot slot, int lane, int index) {
    return slot == Slot::kFirst ? lane / 4 + index * 8 : lane % 4 * 2 + index % 2 + index / 2 * 8;
  }
  static constexpr int Register(int first_index, int second_index) {
    return second_index / 2 * 4 + first_index * 2 + second_index % 2;
  }
};

}  // namespace quilt::detail
