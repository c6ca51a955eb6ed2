// Multiplies a wave's step of B, whose runs are in its lanes' registers as DirectLayout says, by at most 16 rows of A.
#pragma once

#include "quilt/tile/direct_layout.hpp"

namespace quilt::detail {

template <class Scaling>
class DirectMultiply {
  using Layout = DirectLayout<Scaling>;
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  using Atom = typename Layout::Atom;
  using Unit = typename Layout::Unit;
  using Units = Array<Unit, Layout::kLines>;
  static constexpr int kUnits = Layout::kStep / Layout::kSharers / Layout::kUnit;  // a lane's, in a step
  static constexpr int kInRun = Layout::kRun / Layout::kUnit;
  static constexpr int kInBlock = Layout::kBlock / Layout::kSharers / Layout::kUnit;

 public:
  // `a` has Read(line, unit), and Scale(block) if it has scales. `b` has `runs` and `addends` for each run and line,
  // and `scales` for each block and column. Only the first kRows rows count.
  template <int kRows, class Rows, class Columns, class Acc>
  QUILT_DEVICE void Multiply(const Rows& a, const Columns& b, Acc& acc) const {
    static_assert(Acc::kTransposed);
    Array<typename Acc::template FragmentOf<typename Scaling::Product>, Acc::Columns::kFragments> products;
    QUILT_UNROLL
    for (int unit = 0; unit < kUnits; ++unit) {
      Units rows;
      QUILT_UNROLL
      for (int line = 0; line < Layout::kLines; ++line) rows[line] = a.Read(line, unit);
      QUILT_UNROLL
      for (int j = 0; j < Acc::Columns::kFragments; ++j) {
        Units columns;
        QUILT_UNROLL
        for (int line = 0; line < Layout::kLines; ++line) columns[line] = Widen(b, unit, j * Layout::kLines + line);
        if constexpr (Layout::kPromotes) {
          if (unit % kInBlock == 0) products[j] = {};
          Issue(columns, rows, products[j]);
        } else {
          Issue(columns, rows, acc.Fragment(0, j));
        }
      }
      if constexpr (Layout::kPromotes) {
        if ((unit + 1) % kInBlock == 0) Promote(a, b, unit / kInBlock, products, acc);
      }
    }
    // NVIDIA's instructions take eight rows each, and the compiler drops those whose results are overwritten here.
    acc.ForEach([&](int i, int j) QUILT_LAMBDA {
      if (Atom::Row(Slot::kSecond, 0, i) >= kRows) acc(i, j) = 0;
    });
  }

 private:
  template <class Columns>
  QUILT_DEVICE Unit Widen(const Columns& b, int unit, int line) const {
    const auto stored = Piece<BytesOf(Problem::kBType, Layout::kUnit)>(b.runs[unit / kInRun][line], unit % kInRun);
    if constexpr (IsFourBit(Problem::kBType)) {
      Array<Packed<8 * SizeOf(Problem::kWideType)>, Layout::kUnit / 8> eights;
      QUILT_UNROLL
      for (unsigned i = 0; i < eights.size(); ++i) {
        const unsigned k = unit % kInRun * Layout::kUnit + 8 * i;
        eights[i] = decoder_.Eight(stored[i], Layout::Decoder::AddendsAt(b.addends[unit / kInRun][line], k));
      }
      return Decode<T, Problem::kWideType, Layout::kType>(std::bit_cast<Packed<sizeof(eights)>>(eights));
    } else if constexpr (Scaling::kInDecoder) {
      return TimesPower<T>(Decode<T, Problem::kBType, Layout::kType>(stored), b.addends[unit / kInRun][line]);
    } else {
      return Decode<T, Problem::kBType, Layout::kType>(stored);
    }
  }

  // NVIDIA's first operand has its two lines word by word, and its second one after the other.
  template <class Sums>
  QUILT_DEVICE static void Issue(const Units& columns, const Units& rows, Sums& sums) {
    constexpr int kWords = Atom::kOperandBytes / 4;
    constexpr int kEach = kWords / Layout::kLines;
    QUILT_UNROLL
    for (int start = 0; start < static_cast<int>(sizeof(Unit)) / 4; start += kEach) {
      Packed<Atom::kOperandBytes> first;
      Packed<Atom::kOperandBytes> second;
      QUILT_UNROLL
      for (int i = 0; i < kWords; ++i) {
        first[i] = columns[i % Layout::kLines][start + i / Layout::kLines];
        second[i] = rows[i / kEach][start + i % kEach];
      }
      T::Multiply(Atom{}, first, second, sums);
    }
  }

  template <class Rows, class Columns, class Products, class Acc>
  QUILT_DEVICE static void Promote(const Rows& a, const Columns& b, int block, const Products& products, Acc& acc) {
    QUILT_ORDERED_MATH
    float of_rows = 1;
    if constexpr (Scaling::kABlocks) of_rows = a.Scale(block);
    acc.ForEach([&](int i, int j) QUILT_LAMBDA {
      const auto term = static_cast<float>(products[j / Acc::Columns::kPerFragment][Acc::Register(i, j)]);
      acc(i, j) += term * (of_rows * b.scales[block][j]);
    });
  }

  std::conditional_t<IsFourBit(Problem::kBType), typename Layout::Decoder, std::false_type> decoder_;
};

}  // namespace quilt::detail
