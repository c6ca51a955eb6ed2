// OutputTile addresses a tile of C in global memory as contiguous lines, and rounds results for it.
#pragma once

#include "quilt/tile/global_tile.hpp"

namespace quilt::detail {

// Lines are rows of a row-major C and columns of a column-major one.
template <class Problem>
struct OutputTile {
  using T = typename Problem::Target;
  using Element = typename Problem::CDataType;
  static constexpr bool kRowMajor = Problem::kOptions.c_layout == Layout::kRowMajor;
  static constexpr int kChunkElements = kChunkBytes / sizeof(Element);

  Element* corner = nullptr;
  std::int64_t stride = 0;
  int lines = 0;
  int length = 0;

  QUILT_DEVICE static OutputTile Of(const Group& group, const Work& work) {
    auto* const data = static_cast<Element*>(group.e_ptr);
    if (kRowMajor) return {data + work.row * group.stride_E + work.column, group.stride_E, work.rows, work.columns};
    return {data + work.column * group.stride_E + work.row, group.stride_E, work.columns, work.rows};
  }

  // Returns the accumulator with lines for its rows.
  template <class Accumulator>
  QUILT_DEVICE static auto Orient(const Accumulator& acc) {
    if constexpr (kRowMajor) {
      return acc;
    } else {
      return acc.Transposed();
    }
  }

  // Rounds value(0) to value(kCount - 1).
  template <int kCount, class Value>
  QUILT_DEVICE static Vector<Element, kCount> Round(Value value) {
    if constexpr (sizeof(Element) == 4) {
      Vector<Element, kCount> run;
      QUILT_UNROLL
      for (int i = 0; i < kCount; ++i) run[i] = value(i);
      return run;
    } else if constexpr (kCount == 1) {
      return std::bit_cast<Vector<Element, 1>>(static_cast<std::uint16_t>(T::template Narrow<Element>(value(0), 0)));
    } else {
      Packed<2 * kCount> pairs;
      QUILT_UNROLL
      for (int i = 0; i < kCount / 2; ++i) pairs[i] = T::template Narrow<Element>(value(2 * i), value(2 * i + 1));
      return std::bit_cast<Vector<Element, kCount>>(pairs);
    }
  }

  // Returns whether lines divide into runs of kCount elements that can be stored at once.
  template <int kCount>
  QUILT_DEVICE bool HasRunsOf() const {
    return Problem::kOptions.store == StoreMode::kSet && length % kCount == 0 &&
           IsAligned<T, kCount * sizeof(Element)>(corner, stride * sizeof(Element));
  }

  template <int kCount>
  QUILT_DEVICE static void Store(Element* to, const Vector<Element, kCount>& run) {
    if constexpr (Problem::kOptions.store == StoreMode::kAtomicAdd && kCount == 1) {
      T::AtomicAdd(to, run[0]);
    } else {
      T::StoreGlobal(reinterpret_cast<Vector<Element, kCount>*>(to), run);
    }
  }
};

}  // namespace quilt::detail
