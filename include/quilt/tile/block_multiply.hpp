// Multiplies one stage into a wave's accumulator, from fragments in registers.
#pragma once

#include <array>

#include "quilt/core/attributes.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/tile/decode.hpp"
#include "quilt/tile/wave_tile.hpp"

namespace quilt::detail {

// A step is cut along K into parts: a scale block each, or else a fragment each.
template <class Scaling>
class BlockMultiply {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using Wave = WaveTile<Scaling>;
  using Atom = typename Wave::Atom;
  using Fragment = typename Wave::Fragment;
  using AReader = FragmentReader<Wave, kA>;
  using BReader = FragmentReader<Wave, kB>;
  static constexpr int kDown = Wave::Rows::kFragments;
  static constexpr int kAcross = Wave::Columns::kFragments;
  static constexpr int kPieces = Wave::kSparse ? 1 : Wave::kLaneBytes / Wave::kInstructionBytes;

 public:
  static constexpr int kParts = Scaling::kBlocks ? Problem::kTileK / Scaling::kDepth : Wave::kFragmentsDeep;
  // A wave's instructions in a step.
  static constexpr int kMatrixInstructions = kDown * kAcross * Wave::kFragmentsDeep * kPieces;
  static constexpr int kLdsReads =
      (kDown * AReader::kReads + (Problem::kOptions.preshuffled_b ? 0 : kAcross * BReader::kReads)) *
      Wave::kFragmentsDeep;

  struct Part {
    static constexpr int kDeep = Wave::kFragmentsDeep / kParts;
    std::array<std::array<Fragment, kDown>, kDeep> a;
    std::array<std::array<Fragment, kAcross>, kDeep> b;
    typename Scaling::template Factors<typename Wave::Sums> factors;
  };
  using Fragments = std::array<Part, kParts>;

  QUILT_DEVICE explicit BlockMultiply(const Wave& wave)
      : sums_{wave.rows, wave.columns}, a_(wave.rows), b_(wave.columns) {}

  QUILT_DEVICE typename Wave::Sums& sums() { return sums_; }

  template <class Stage>
  QUILT_DEVICE Part Fetch(const Stage& stage, int index) const {
    Part part;
    QUILT_UNROLL
    for (int d = 0; d < Part::kDeep; ++d) {
      const int deep = index * Part::kDeep + d;
      QUILT_UNROLL
      for (int i = 0; i < kDown; ++i) part.a[d][i] = a_.Read(stage.lds->a, deep, i);
      if constexpr (Problem::kOptions.preshuffled_b) {
        part.b[d] = stage.b[deep];
      } else {
        QUILT_UNROLL
        for (int j = 0; j < kAcross; ++j) part.b[d][j] = b_.Read(stage.lds->b, deep, j);
      }
    }
    if constexpr (Scaling::kBlocks) part.factors.Fetch(stage.lds->factors, index, sums_.rows, sums_.columns);
    return part;
  }

  template <class Stage>
  QUILT_DEVICE Fragments Fetch(const Stage& stage) const {
    Fragments fragments;
    QUILT_UNROLL
    for (int index = 0; index < kParts; ++index) fragments[index] = Fetch(stage, index);
    return fragments;
  }

  QUILT_DEVICE void Multiply(const Part& part) { Multiply(&part, 0, kProducts); }

  // The step's instructions between two marks, which count eighths.
  QUILT_DEVICE void Multiply(const Fragments& fragments, int from = 0, int to = 8) {
    Multiply(fragments.data(), kParts * kProducts * from / 8, kParts * kProducts * to / 8);
  }

 private:
  static constexpr int kProducts = kDown * kAcross;

  // A block's product is added to the sums only after the next has been issued, so nothing waits for its result.
  QUILT_DEVICE void Multiply(const Part* parts, int first, int end) {
    typename Wave::Sums::template FragmentOf<typename Scaling::Product> pending{};
    QUILT_UNROLL
    for (int index = 0; index <= kParts * kProducts; ++index) {
      decltype(pending) product{};
      if (index >= first && index < end) {
        const Part& part = parts[index / kProducts];
        const int i = index / kAcross % kDown;
        const int j = index % kAcross;
        if constexpr (Scaling::kBlocks) {
          QUILT_UNROLL
          for (int d = 0; d < Part::kDeep; ++d) Issue(part.a[d][i], part.b[d][j], product);
        } else {
          Issue(part.a[0][i], part.b[0][j], sums_.Fragment(i, j));
        }
        if constexpr (Scaling::kBlocks) T::KeepArithmeticInOrder();
      }
      if (const int last = index - 1; Scaling::kBlocks && last >= first && last < end) {
        parts[last / kProducts].factors.Promote(pending, last / kAcross % kDown, last % kAcross, sums_);
        T::KeepArithmeticInOrder();
      }
      pending = product;
    }
  }

  template <class Sums>
  QUILT_DEVICE static void Issue(const Fragment& a, const Fragment& b, Sums& sums) {
    if constexpr (Wave::kSparse) {
      T::MultiplySparse(Atom{}, Piece<8>(a, 0), a[2], b, sums);
    } else {
      const auto first = Decode<T, Wave::kLdsType, Atom::kType>(Wave::kTransposed ? b : a);
      const auto second = Decode<T, Wave::kLdsType, Atom::kType>(Wave::kTransposed ? a : b);
      QUILT_UNROLL
      for (int piece = 0; piece < kPieces; ++piece) {
        T::Multiply(Atom{}, Piece<Atom::kOperandBytes>(first, piece), Piece<Atom::kOperandBytes>(second, piece), sums);
      }
    }
  }

  typename Wave::Sums sums_;
  AReader a_;
  BReader b_;
};

}  // namespace quilt::detail
