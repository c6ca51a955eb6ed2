// Multiplies one stage into a wave's accumulator, from fragments in registers.
#pragma once

#include "quilt/tile/fragment_reader.hpp"
#include "quilt/tile/wave_tile.hpp"

namespace quilt::detail {

// A wave's share of a step is cut along K into parts, by the scales or else a fragment each. They are fetched in order.
template <class Scaling>
class BlockMultiply {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using Wave = WaveTile<Scaling>;
  using Atom = typename Wave::Atom;
  using Fragment = typename Wave::Fragment;
  template <Operand kOperand>
  using Reader = std::conditional_t<IsFourBit(Wave::template kType<kOperand>),
                                    FourBitReader<Wave, kOperand, Scaling::kInInstruction, Scaling::kInDecoder>,
                                    FragmentReader<Wave, kOperand>>;
  using AReader = Reader<kA>;
  using BReader = Reader<kB>;
  static constexpr int kDown = Wave::Rows::kFragments;
  static constexpr int kAcross = Wave::Columns::kFragments;
  static constexpr int kPieces = Wave::kSparse ? 1 : Wave::kLaneBytes / Wave::kInstructionBytes;

 public:
  static constexpr int kParts = Scaling::kBlocks ? Scaling::kWaveDepth / Scaling::kPartDepth : Wave::kFragmentsDeep;
  // A wave issues this many instructions in a step.
  static constexpr int kMatrixInstructions = kDown * kAcross * Wave::kFragmentsDeep * kPieces;
  static constexpr int kLdsReads =
      (kDown * AReader::kReads + (Problem::kOptions.preshuffled_b ? 0 : kAcross * BReader::kReads)) *
      Wave::kFragmentsDeep;

  struct Part {
    static constexpr int kDeep = Wave::kFragmentsDeep / kParts;
    Array<Array<Fragment, kDown>, kDeep> a;
    Array<Array<Fragment, kAcross>, kDeep> b;
    std::conditional_t<Scaling::kInInstruction, typename Scaling::template Exponents<typename Wave::Acc>,
                       typename Scaling::template Scales<typename Wave::Acc>>
        scales;
    int index;
  };
  using Fragments = Array<Part, kParts>;

  QUILT_DEVICE explicit BlockMultiply(const Wave& wave)
      : acc_{wave.rows, wave.columns},
        a_(wave.rows, wave.FirstK()),
        b_(wave.columns, wave.FirstK()),
        first_block_(wave.FirstK() / Scaling::kDepth) {}

  QUILT_DEVICE typename Wave::Acc& acc() { return acc_; }

  template <class Stage>
  QUILT_DEVICE Part Fetch(const Stage& stage, int index) {
    const int block = first_block_ + index * Scaling::kPartDepth / Scaling::kDepth;
    Part part;
    part.index = index;
    QUILT_UNROLL
    for (int d = 0; d < Part::kDeep; ++d) {
      const int deep = index * Part::kDeep + d;
      QUILT_UNROLL
      for (int i = 0; i < kDown; ++i) part.a[d][i] = a_.Read(stage.lds->a, deep, i);
      if constexpr (Problem::kOptions.preshuffled_b) {
        part.b[d] = stage.b[deep];
      } else if constexpr (!IsFourBit(Problem::kBType)) {
        QUILT_UNROLL
        for (int j = 0; j < kAcross; ++j) part.b[d][j] = b_.Read(stage.lds->b, deep, j);
      }
    }
    if constexpr (IsFourBit(Problem::kBType)) FetchFourBit(*stage.lds, index, block, part);
    if constexpr (Scaling::kBlocks && !Scaling::kInDecoder)
      part.scales.Fetch(stage.lds->scales, block, acc_.rows, acc_.columns);
    return part;
  }

  template <class Stage>
  QUILT_DEVICE Fragments Fetch(const Stage& stage) {
    Fragments fragments;
    QUILT_UNROLL
    for (int index = 0; index < kParts; ++index) fragments[index] = Fetch(stage, index);
    return fragments;
  }

  QUILT_DEVICE void Multiply(const Part& part) { Multiply(&part, 0, kProducts); }

  // Issues the step's instructions from one eighth to another.
  QUILT_DEVICE void Multiply(const Fragments& fragments, int from = 0, int to = 8) {
    Multiply(fragments.data(), kParts * kProducts * from / 8, kParts * kProducts * to / 8);
  }

 private:
  static constexpr int kProducts = kDown * kAcross;
  static constexpr int kBlockParts = Scaling::kSplitsBlocks ? Scaling::kDepth / Scaling::kPartDepth : 1;
  using Product = typename Wave::Acc::template FragmentOf<typename Scaling::Product>;

  // It reads column by column and with no other reads between, so that fragments which share a read make it once.
  template <class Lds>
  QUILT_DEVICE void FetchFourBit(const Lds& lds, int index, int block, Part& part) {
    QUILT_UNROLL
    for (int i = 0; i < kAcross * Part::kDeep; ++i) {
      const int j = i / Part::kDeep;
      const int d = i % Part::kDeep;
      if constexpr (Scaling::kHasAddends) {
        if (d == 0 && index % kBlockParts == 0)
          addends_[j] =
              Scaling::template FetchAddends<Atom>(lds.scales, block, acc_.columns.Fragment(j), acc_.columns.lane);
        part.b[d][j] = b_.Read(lds.b, index * Part::kDeep + d, j, addends_[j]);
      } else {
        part.b[d][j] = b_.Read(lds.b, index * Part::kDeep + d, j);
      }
    }
  }

  // A block's product is accumulated only after the next has been issued, so nothing waits for its result.
  QUILT_DEVICE void Multiply(const Part* parts, int first, int end) {
    Product pending{};
    QUILT_UNROLL
    for (int index = 0; index <= kParts * kProducts; ++index) {
      Product product{};
      if (index >= first && index < end) {
        const Part& part = parts[index / kProducts];
        const int i = index / kAcross % kDown;
        const int j = index % kAcross;
        if constexpr (Scaling::kPromotes) {
          if constexpr (Scaling::kSplitsBlocks)
            product = part.index % kBlockParts == 0 ? Product{} : unfinished_[index % kProducts];
          QUILT_UNROLL
          for (int d = 0; d < Part::kDeep; ++d) Issue(part.a[d][i], part.b[d][j], product);
          if constexpr (Scaling::kSplitsBlocks) unfinished_[index % kProducts] = product;
          T::KeepArithmeticInOrder();
        } else if constexpr (Scaling::kInInstruction) {
          IssueScaled(part.a[0][i], part.scales.by_row[i], part.b[0][j], part.scales.by_column[j], acc_.Fragment(i, j));
        } else {
          QUILT_UNROLL
          for (int d = 0; d < Part::kDeep; ++d) Issue(part.a[d][i], part.b[d][j], acc_.Fragment(i, j));
        }
      }
      if constexpr (Scaling::kPromotes) {
        if (const int last = index - 1;
            last >= first && last < end && (parts[last / kProducts].index + 1) % kBlockParts == 0) {
          parts[last / kProducts].scales.Promote(pending, last / kAcross % kDown, last % kAcross, acc_);
          T::KeepArithmeticInOrder();
        }
      }
      pending = product;
    }
  }

  template <class Acc>
  QUILT_DEVICE static void Issue(const Fragment& a, const Fragment& b, Acc& acc) {
    if constexpr (Wave::kSparse) {
      T::MultiplySparse(Atom{}, Piece<8>(a, 0), a[2], b, acc);
    } else {
      const auto first = Decode<T, Wave::kLdsType, Atom::kType>(Wave::kTransposed ? b : a);
      const auto second = Decode<T, Wave::kLdsType, Atom::kType>(Wave::kTransposed ? a : b);
      QUILT_UNROLL
      for (int piece = 0; piece < kPieces; ++piece)
        T::Multiply(Atom{}, Piece<Atom::kOperandBytes>(first, piece), Piece<Atom::kOperandBytes>(second, piece), acc);
    }
  }

  template <class Acc>
  QUILT_DEVICE static void IssueScaled(const Fragment& a, int a_scale, const Fragment& b, int b_scale, Acc& acc) {
    if constexpr (Wave::kTransposed) {
      T::template MultiplyScaled<Problem::kBType, Problem::kAType>(b, b_scale, a, a_scale, acc);
    } else {
      T::template MultiplyScaled<Problem::kAType, Problem::kBType>(a, a_scale, b, b_scale, acc);
    }
  }

  typename Wave::Acc acc_;
  AReader a_;
  BReader b_;
  int first_block_;
  Array<Product, Scaling::kSplitsBlocks ? kProducts : 0> unfinished_;
  Array<Array<std::uint32_t, Atom::kMovesMatrices ? 2 : 1>, Scaling::kHasAddends ? kAcross : 0> addends_;
};

}  // namespace quilt::detail
