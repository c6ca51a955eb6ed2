// How a workgroup's waves divide a tile, and how each feeds its part to the matrix instruction.
#pragma once

#include <array>

#include "quilt/core/attributes.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/target/target.hpp"
#include "quilt/tile/accumulator.hpp"
#include "quilt/tile/lds_tile.hpp"

namespace quilt::detail {

// A sum does not depend on the order of K, as long as A and B agree on it. So a lane reads one wide run of
// each row, a fragment, and spends it on as many instructions as it lasts.
template <class Scaling>
struct WaveTile {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  static constexpr int kThreads = Problem::kWaves * T::kWaveSize;

  // Both tiles have A's type in LDS. A chip without FP8 instructions decodes its fragments.
  static constexpr DataType kLdsType = Problem::kAType;
  using Atom = typename T::template Atom<IsFloat8(kLdsType) && !T::kHasFp8 ? DataType::kFp16 : kLdsType>;

  static constexpr int kLaneBytes = Min(kChunkBytes, Scaling::kDepth* SizeOf(kLdsType) / Atom::kRuns);
  static constexpr int kFragmentBytes = kLaneBytes * Atom::kRuns;  // of each row
  static constexpr int kFragmentsDeep = Problem::kTileK * SizeOf(kLdsType) / kFragmentBytes;
  using Fragment = Packed<kLaneBytes>;

  static constexpr bool kTransposed =
      Problem::kShape.transpose_c == TransposeC::kAuto
          ? !Problem::kOptions.sparse_a && T::kPrefersTransposeC == (Problem::kOptions.c_layout == Layout::kRowMajor)
          : Problem::kShape.transpose_c == TransposeC::kYes;
  static constexpr int kWavesAcross = Problem::kWavesN;
  using Rows = Axis<Atom, kTransposed ? Slot::kSecond : Slot::kFirst, Problem::kTileM / Problem::kWavesM / 16>;
  using Columns = Axis<Atom, kTransposed ? Slot::kFirst : Slot::kSecond, Problem::kTileN / kWavesAcross / 16>;
  using Sums = Accumulator<Atom, typename Scaling::Sum, Rows, Columns>;

  static constexpr int kRowBytes = kFragmentsDeep * kFragmentBytes;
  // For each place along K, where in an operand's tile this lane reads its wave's first fragment.
  using Offsets = std::array<int, kFragmentsDeep>;

  Rows rows;
  Columns columns;

  QUILT_DEVICE static WaveTile Mine() {
    const int wave = T::WaveId();
    return {{wave / kWavesAcross * 16 * Rows::kFragments, T::LaneId()},
            {wave % kWavesAcross * 16 * Columns::kFragments, T::LaneId()}};
  }

  template <class Axis>
  QUILT_DEVICE static Offsets OffsetsAlong(const Axis& axis) {
    const FragmentSource source = Atom::Source(Axis::kSlot, axis.lane);
    Offsets offsets;
    QUILT_UNROLL
    for (int deep = 0; deep < kFragmentsDeep; ++deep) {
      offsets[deep] = T::Opaque(axis.origin * kRowBytes +
                                Swizzle<kRowBytes>(source.row, deep * kFragmentBytes + source.run * kLaneBytes));
    }
    return offsets;
  }

  // The `index`-th fragment from `offset`.
  template <class Tile>
  QUILT_DEVICE static Fragment Read(const Tile& tile, int offset, int index) {
    const auto* const run = reinterpret_cast<const Fragment*>(tile.bytes.data() + offset + index * 16 * kRowBytes);
    if constexpr (Atom::kMovesMatrices) {
      return T::LoadMatrices(run);
    } else {
      return T::LoadLds(run);
    }
  }
};

}  // namespace quilt::detail
