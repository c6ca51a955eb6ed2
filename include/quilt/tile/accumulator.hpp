// An Accumulator is a lane's share of a tile of C. It has logical rows and columns, whatever the matrix instruction.
#pragma once

#include "quilt/target/target.hpp"

namespace quilt::detail {

// An Axis is a lane's place along one side of the tile. Its wave has kFragments runs of 16 there, kPitch apart.
template <class Atom, Slot kOperandSlot, int kFragmentCount, int kPitch = 16>
struct Axis {
  static constexpr Slot kSlot = kOperandSlot;
  static constexpr int kFragments = kFragmentCount;
  static constexpr int kPerFragment = Atom::Count(kSlot);
  static constexpr int kCount = kFragments * kPerFragment;
  static constexpr int kAdjacent = Atom::Adjacent(kSlot);  // indices come in runs of this many neighbours

  int origin;  // the wave's
  int lane;

  constexpr int Fragment(int fragment) const { return origin + fragment * kPitch; }
  QUILT_FLATTEN constexpr int operator[](int index) const {
    return Fragment(index / kPerFragment) + Atom::Row(kSlot, lane, index % kPerFragment);
  }
};

template <class MatrixAtom, class Element, class RowAxis, class ColumnAxis>
struct Accumulator {
  using Atom = MatrixAtom;
  using Value = Element;
  using Rows = RowAxis;
  using Columns = ColumnAxis;
  static constexpr bool kTransposed = Rows::kSlot == Slot::kSecond;
  static constexpr int kFirstFragments = kTransposed ? Columns::kFragments : Rows::kFragments;
  static constexpr int kSecondFragments = kTransposed ? Rows::kFragments : Columns::kFragments;
  template <class Sum>
  using FragmentOf = Vector<Sum, Rows::kPerFragment * Columns::kPerFragment>;

  Rows rows;
  Columns columns;
  Array<Array<FragmentOf<Value>, kSecondFragments>, kFirstFragments> fragments{};

  // Returns the register of its fragment that holds element (i, j).
  static constexpr int Register(int i, int j) {
    const int row = i % Rows::kPerFragment;
    const int column = j % Columns::kPerFragment;
    return kTransposed ? Atom::Register(column, row) : Atom::Register(row, column);
  }
  constexpr FragmentOf<Value>& Fragment(int row, int column) {
    return kTransposed ? fragments[column][row] : fragments[row][column];
  }
  constexpr Value& operator()(int i, int j) {
    return Fragment(i / Rows::kPerFragment, j / Columns::kPerFragment)[Register(i, j)];
  }

  // Calls visit(i, j) for every element.
  template <class Visit>
  QUILT_DEVICE static void ForEach(Visit visit) {
    QUILT_UNROLL
    for (int i = 0; i < Rows::kCount; ++i) {
      QUILT_UNROLL
      for (int j = 0; j < Columns::kCount; ++j) visit(i, j);
    }
  }

  // Returns the accumulator whose element (i, j) is compute(i, j).
  template <class Compute>
  QUILT_DEVICE auto Map(Compute compute) const {
    Accumulator<Atom, decltype(compute(0, 0)), Rows, Columns> result{rows, columns};
    ForEach([&](int i, int j) QUILT_LAMBDA { result(i, j) = compute(i, j); });
    return result;
  }

  // Returns the same registers, seen as a tile of the transpose of C.
  constexpr Accumulator<Atom, Value, Columns, Rows> Transposed() const { return {columns, rows, fragments}; }
};

}  // namespace quilt::detail
