// Multiplies one stage into a wave's accumulator, from fragments in registers.
#pragma once

#include "quilt/tile/fragment_reader.hpp"
#include "quilt/tile/wave_tile.hpp"

namespace quilt::detail {

// A wave's share of a step is cut along K into parts, by the scales or else a fragment each. If it is only one fragment
// deep, the two parts are halves of its rows. They are fetched in order. Only a tile's first kHeight rows are
// multiplied.
template <class Scaling, int kHeight>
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
  static constexpr int kDown = kHeight / Problem::kWavesM / 16;
  static constexpr int kAcross = Wave::Columns::kFragments;
  static constexpr int kPieces = Wave::kSparse ? 1 : Wave::kLaneBytes / Wave::kInstructionBytes;
  static constexpr int kHalves = Wave::kFragmentsDeep == 1 && kDown > 1 && !Scaling::kSplitsBlocks ? 2 : 1;
  static constexpr int kPartRows = CeilDiv(kDown, kHalves);
  static constexpr int kPartsDeep = Scaling::kBlocks ? Scaling::kWaveDepth / Scaling::kPartDepth : Wave::kFragmentsDeep;

 public:
  static constexpr int kParts = kPartsDeep * kHalves;
  // A wave issues this many instructions in a step.
  static constexpr int kMatrixInstructions = kDown * kAcross * Wave::kFragmentsDeep * kPieces;
  static constexpr int kLdsReads =
      (kDown * AReader::kReads + (Problem::kOptions.preshuffled_b ? 0 : kAcross * BReader::kReads)) *
      Wave::kFragmentsDeep;

  struct Part {
    static constexpr int kDeep = Wave::kFragmentsDeep / kPartsDeep;
    Array<Array<Fragment, kPartRows>, kDeep> a;
    Array<Array<Fragment, kAcross>, kDeep> b;
    std::conditional_t<Scaling::kInInstruction, typename Scaling::template LaneExponents<kDown, kAcross>,
                       typename Scaling::template Scales<typename Wave::Acc>>
        scales;
  };
  using Fragments = Array<Part, kParts>;

  QUILT_DEVICE BlockMultiply(const Wave& wave, typename Wave::Acc& acc)
      : acc_(acc),
        a_(wave.rows, wave.FirstK()),
        b_(wave.columns, wave.FirstK()),
        first_block_(wave.FirstK() / Scaling::kDepth) {}

  // Returns a copy for fetching from a stage that lies `bytes` further on than an instruction's constant can reach. The
  // compiler would else add up an address at every read.
  QUILT_DEVICE BlockMultiply Rebased(int bytes) const {
    BlockMultiply copy = *this;
    copy.a_.Rebase(bytes);
    copy.b_.Rebase(bytes);
    return copy;
  }

  template <class Stage>
  QUILT_DEVICE Part Fetch(const Stage& stage, int index) {
    Part part;
    Read(stage, index, part);
    return part;
  }

  template <class Stage>
  QUILT_DEVICE Fragments Fetch(const Stage& stage) {
    Fragments fragments;
    QUILT_UNROLL
    for (int index = 0; index < kParts; ++index) Read(stage, index, fragments[index]);
    return fragments;
  }

  // A part cannot carry its index: the compiler would have to read it before it could put the part in registers.
  QUILT_DEVICE void Multiply(const Part& part, int index) { Multiply<1>(&part, index, 0, kProducts); }

  // Issues the step's instructions from one eighth to another.
  QUILT_DEVICE void Multiply(const Fragments& fragments, int from = 0, int to = 8) {
    Multiply<kParts>(fragments.data(), 0, kParts * kProducts * from / 8, kParts * kProducts * to / 8);
  }

 private:
  static constexpr int kProducts = kPartRows * kAcross;  // of a part
  static constexpr int kBlockParts = Scaling::kSplitsBlocks ? Scaling::kDepth / Scaling::kPartDepth : 1;
  // One register of gfx950's exponents serves rows of both halves.
  static constexpr bool kSharesScales = kHalves == 2 && Scaling::kInInstruction && !T::kScalesByBlock;
  using Product = typename Wave::Acc::template FragmentOf<typename Scaling::Product>;

  QUILT_DEVICE static int Row(int part, int i) { return part % kHalves * kPartRows + i; }

  template <class Stage>
  QUILT_DEVICE void Read(const Stage& stage, int index, Part& part) {
    const int along_k = index / kHalves;
    const int block = first_block_ + along_k * Scaling::kPartDepth / Scaling::kDepth;
    QUILT_UNROLL
    for (int d = 0; d < Part::kDeep; ++d) {
      const int deep = along_k * Part::kDeep + d;
      QUILT_UNROLL
      for (int i = 0; i < kPartRows; ++i) {
        if (Row(index, i) < kDown)
          part.a[d][i] = a_.Read(stage.lds->a, deep, Row(index, i) * (Wave::kTakeTurns ? Problem::kWavesM : 1));
      }
      if (index % kHalves != 0) continue;
      if constexpr (Problem::kOptions.preshuffled_b) {
        part.b[d] = stage.b[deep];
      } else if constexpr (!IsFourBit(Problem::kBType)) {
        QUILT_UNROLL
        for (int j = 0; j < kAcross; ++j) part.b[d][j] = b_.Read(stage.lds->b, deep, j);
      }
    }
    if constexpr (IsFourBit(Problem::kBType)) {
      if (index % kHalves == 0) ReadFourBit(*stage.lds, along_k, block, part);
    }
    if constexpr (kHalves == 2) {
      if (index == 0) shared_b_ = part.b[0];
      part.b[0] = shared_b_;
    }
    if constexpr (kSharesScales) {
      if (index == 0) shared_scales_[0].Fetch(stage.lds->scales, block, acc_.rows, acc_.columns);
      part.scales = shared_scales_[0];
    } else if constexpr (Scaling::kBlocks && !Scaling::kInDecoder) {
      part.scales.Fetch(stage.lds->scales, block, acc_.rows, acc_.columns);
    }
  }

  // It reads column by column and with no other reads between, so that fragments which share a read make it once.
  template <class Lds>
  QUILT_DEVICE void ReadFourBit(const Lds& lds, int index, int block, Part& part) {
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

  // A block's product is accumulated only after two more instructions have been issued, so nothing waits for it. CDNA's
  // deepest instruction takes three. Packed FMAs cannot run beside it, but are faster once the last has been issued.
  template <int kCount>
    requires(!Scaling::kInInstruction)
  QUILT_DEVICE void Multiply(const Part* parts, int first_part, int first, int end) {
    constexpr bool kDeepest = T::kFamily == Family::kCdna && Atom::kOperandBytes == 32 && !Scaling::kByColumn;
    constexpr int kLag = Part::kDeep * kPieces > 1 ? 1 : kDeepest ? 3 : 2;
    constexpr int kPending = Max(kLag, 2);
    const auto row = [&](int at) QUILT_LAMBDA { return Row(first_part + at / kProducts, at / kAcross % kPartRows); };
    const auto due = [&](int at) QUILT_LAMBDA { return at >= first && at < end && row(at) < kDown; };
    const auto in_block = [&](int at) QUILT_LAMBDA { return (first_part + at / kProducts) % kBlockParts; };
    Array<Product, kPending> pending{};
    QUILT_UNROLL
    for (int at = 0; at < kCount * kProducts + kLag; ++at) {
      Product product{};
      if (due(at)) {
        const Part& part = parts[at / kProducts];
        const int i = at / kAcross % kPartRows;
        const int j = at % kAcross;
        if constexpr (Scaling::kPromotes) {
          if constexpr (Scaling::kSplitsBlocks) product = in_block(at) == 0 ? Product{} : unfinished_[at % kProducts];
          QUILT_UNROLL
          for (int d = 0; d < Part::kDeep; ++d) Issue(part.a[d][i], part.b[d][j], product);
          if constexpr (Scaling::kSplitsBlocks) unfinished_[at % kProducts] = product;
          T::KeepArithmeticInOrder();
        } else {
          QUILT_UNROLL
          for (int d = 0; d < Part::kDeep; ++d) Issue(part.a[d][i], part.b[d][j], acc_.Fragment(row(at), j));
        }
      }
      if constexpr (Scaling::kPromotes) {
        if (const int last = at - kLag; due(last) && in_block(last) == kBlockParts - 1) {
          const auto& scales = parts[last / kProducts].scales;
          const Product& ready = pending[last % kPending];
          if constexpr (kDeepest) {
            if (!due(at)) scales.PromoteInPairs(ready, row(last), last % kAcross, acc_);
          }
          if (!kDeepest || due(at)) scales.template Promote<(kLag > 1)>(ready, row(last), last % kAcross, acc_);
          T::KeepArithmeticInOrder();
        }
        pending[at % kPending] = product;
      }
    }
  }

  template <int kCount>
    requires(Scaling::kInInstruction)
  QUILT_DEVICE void Multiply(const Part* parts, int first_part, int first, int end) {
    QUILT_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int skipped = i * kProducts;
      if ((first_part + i) % kHalves == 0) {
        IssueScaled<0>(parts[i], first - skipped, end - skipped, std::make_integer_sequence<int, kProducts>{});
      } else if constexpr (kHalves == 2) {
        IssueScaled<kPartRows>(parts[i], first - skipped, end - skipped,
                               std::make_integer_sequence<int, (kDown - kPartRows) * kAcross>{});
      }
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

  // The instruction takes its picks among the scales as constants. The part's rows start at fragment kTop.
  template <int kTop, int... kAt>
  QUILT_DEVICE void IssueScaled(const Part& part, int first, int end, std::integer_sequence<int, kAt...> /*products*/) {
    ((kAt >= first && kAt < end
          ? IssueScaled<(kTop + kAt / kAcross) % Scaling::kPicks, kAt % kAcross % Scaling::kPicks>(
                part, kTop, kAt / kAcross, kAt % kAcross)
          : void()),
     ...);
  }
  template <int kAPick, int kBPick>
  QUILT_DEVICE void IssueScaled(const Part& part, int top, int i, int j) {
    const int a_scales = part.scales.by_row[(top + i) / Scaling::kPicks];
    const int b_scales = part.scales.by_column[j / Scaling::kPicks];
    auto& acc = acc_.Fragment(top + i, j);
    if constexpr (Wave::kTransposed) {
      T::template MultiplyScaled<Problem::kBType, Problem::kAType, kBPick, kAPick>(part.b[0][j], b_scales, part.a[0][i],
                                                                                   a_scales, acc);
    } else {
      T::template MultiplyScaled<Problem::kAType, Problem::kBType, kAPick, kBPick>(part.a[0][i], a_scales, part.b[0][j],
                                                                                   b_scales, acc);
    }
  }

  typename Wave::Acc& acc_;
  AReader a_;
  BReader b_;
  int first_block_;
  Array<Fragment, kHalves == 2 ? kAcross : 0> shared_b_;
  Array<decltype(Part::scales), kSharesScales ? 1 : 0> shared_scales_;
  Array<Product, Scaling::kSplitsBlocks ? kProducts : 0> unfinished_;
  Array<Array<std::uint32_t, Atom::kMovesMatrices ? 2 : 1>, Scaling::kHasAddends ? kAcross : 0> addends_;
};

}  // namespace quilt::detail
