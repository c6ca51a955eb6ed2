// Reads a lane's fragments of one operand from LDS.
#pragma once

#include "quilt/problem/footprint.hpp"

namespace quilt::detail {

template <class Wave, Operand kOperand>
class FragmentReader {
  using Tile = typename Wave::template Tile<kOperand>;
  using Run = Packed<Min(Wave::kRunBytes, Tile::kWidestRead)>;
  static constexpr int kPeriod = Min(Wave::kFragmentsDeep, Tile::kPeriodBytes / (Wave::kLaneBytes * Wave::Atom::kRuns));

 public:
  static constexpr int kReads = Wave::kLaneBytes / sizeof(Run);  // for each fragment

  template <class Axis>
  QUILT_DEVICE FragmentReader(const Axis& axis, int first_k) {
    const FragmentSource source = Wave::Atom::Source(Axis::kSlot, axis.lane);
    QUILT_UNROLL
    for (int i = 0; i < kPeriod * kReads; ++i) {
      const int byte = first_k * SizeOf(Wave::kLdsType) + Wave::Byte(i / kReads, source.run, i % kReads * sizeof(Run));
      offsets_[i] = Wave::T::Opaque(axis.origin * (Tile::kFragmentPitch / 16) + Tile::Locate(source.row, byte));
    }
  }

  QUILT_DEVICE typename Wave::Fragment Read(const Tile& tile, int deep, int index) const {
    const int further = deep / kPeriod * Tile::kPeriodBytes + index * Tile::kFragmentPitch;
    Array<Run, kReads> runs;
    QUILT_UNROLL
    for (int i = 0; i < kReads; ++i)
      runs[i] = tile.template Read<typename Wave::Atom, Run>(offsets_[deep % kPeriod * kReads + i] + further);
    return std::bit_cast<typename Wave::Fragment>(runs);
  }

 private:
  Array<int, std::size_t{kPeriod} * kReads> offsets_;  // of the wave's first fragments
};

}  // namespace quilt::detail
