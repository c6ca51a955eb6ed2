// Where and how scales are applied. Those that vary along K multiply each block's fresh sum as it is added to the
// accumulator; the others multiply the finished accumulator.
#pragma once

#include <array>
#include <cstddef>
#include <type_traits>

#include "quilt/core/attributes.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/rule.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/quant_type.hpp"
#include "quilt/problem/work.hpp"
#include "quilt/tile/scale_view.hpp"

namespace quilt::detail {

constexpr bool IsSupportedScale(const ScaleBlock& block, Operand operand) {
  if (!block.Exists()) return true;
  const bool whole_k = block.k == ScaleBlock::kWhole;
  return (whole_k || block.k == 32 || block.k == 64 || block.k == 128) &&
         (block.rows == 1 || (block.rows == 128 && operand == kBq) || (block.rows == ScaleBlock::kWhole && whole_k)) &&
         (block.type == DataType::kFloat32 || IsFloat8(block.type));
}

// To a pipeline this is an opaque parameter, `Numerics`, of the tile layer's classes.
template <class GemmProblem, QuantType kQuant>
struct Scaling {
  using Problem = GemmProblem;
  using T = typename Problem::Target;
  using AScales = ScaleView<T, kQuant.a, kAq>;
  using BScales = ScaleView<T, kQuant.b, kBq>;

  static constexpr bool kABlocks = kQuant.a.VariesAlongK();
  static constexpr bool kBBlocks = kQuant.b.VariesAlongK();
  static constexpr bool kBlocks = kABlocks || kBBlocks;
  // A scale of B that covers many columns is folded into the factors of the rows as they are staged.
  static constexpr bool kFoldsB = kBBlocks && kQuant.b.rows > 1;
  static constexpr bool kByRow = kABlocks || kFoldsB;
  static constexpr bool kByColumn = kBBlocks && !kFoldsB;
  static constexpr int kFoldedColumns = kFoldsB ? kQuant.b.rows : Problem::kTileN;
  static constexpr int kFolds = CeilDiv(Problem::kTileN, kFoldedColumns);

  // The elements along K that share their factors within a step, and the multiple at which K may be sliced.
  static constexpr int kDepth =
      Min(Problem::kTileK, Min(kABlocks ? kQuant.a.k : ScaleBlock::kWhole, kBBlocks ? kQuant.b.k : ScaleBlock::kWhole));
  static constexpr int kSliceUnit = Max(Problem::kTileK, Max(kABlocks ? kQuant.a.k : 1, kBBlocks ? kQuant.b.k : 1));

  // Whether every block has its own float for each row, and at most one more factor for the whole tile.
  static constexpr bool kFloatPerRow =
      kQuant.a.k == kDepth && kQuant.a.type == DataType::kFloat32 && !kByColumn && kFolds == 1;

  using Product = SumOf<Problem::kAType>;
  using Sum = std::conditional_t<kBlocks, float, Product>;

  QUILT_RULE(kKnownBlocks,
             "scale blocks span 32, 64, 128 or all of K, 1 row of A, and 1 or 128 columns of B; "
             "scales are float32 or 8-bit floats",
             IsSupportedScale(kQuant.a, kAq) && IsSupportedScale(kQuant.b, kBq));
  QUILT_RULE(kWholeBlocks,
             "with scales for 128 columns of B, neither a block nor a wave's share may straddle them; "
             "give each wave 16, 32, 64 or 128 columns",
             kQuant.b.rows != 128 || 128 % Problem::kTileN == 0 ||
                 (Problem::kTileN % 128 == 0 && 128 % (Problem::kTileN / Problem::kWavesN) == 0));
  QUILT_RULE(kFloatOutput, "scaled results are not integers; use a floating-point C",
             Problem::kCType != DataType::kInt32 || !(kQuant.a.Exists() || kQuant.b.Exists()));

  static constexpr bool kValid = kKnownBlocks && kWholeBlocks && kFloatOutput;

  // The factors of kCount consecutive blocks, in LDS. The padding spreads the blocks over the banks.
  template <int kCount, int kMultiple>
  struct alignas(16) Table {
    std::array<std::array<float, RoundUp(Problem::kTileM, kMultiple) + 4>, kByRow ? kFolds * kCount : 0> by_row;
    alignas(
        16) std::array<std::array<float, RoundUp(Problem::kTileN, kMultiple) + 4>, kByColumn ? kCount : 0> by_column;
  };

  // One block's factors for one lane's sums.
  template <class Accumulator>
  struct Factors {
    using Rows = typename Accumulator::Rows;
    using Columns = typename Accumulator::Columns;
    std::array<float, kByRow ? Rows::kCount : 0> by_row;
    std::array<float, kByColumn ? Columns::kCount : 0> by_column;

    // `first_row` is where the accumulator's rows start in the table.
    template <int kCount, int kMultiple>
    QUILT_DEVICE void Fetch(const Table<kCount, kMultiple>& table, int block, const Rows& rows, const Columns& columns,
                            int first_row = 0) {
      if constexpr (kByRow) {
        const int fold = kFolds == 1 ? 0 : columns.origin / kFoldedColumns;
        FetchAlong(rows, table.by_row[fold * kCount + block].data() + first_row, by_row);
      }
      if constexpr (kByColumn) FetchAlong(columns, table.by_column[block].data(), by_column);
    }

    // Adds the block's product for one fragment to the accumulator.
    template <class Fragment>
    QUILT_DEVICE void Promote(const Fragment& product, int row, int column, Accumulator& accumulator) const {
      QUILT_UNROLL
      for (int index = 0; index < Rows::kPerFragment * Columns::kPerFragment; ++index) {
        const int i = row * Rows::kPerFragment + index / Columns::kPerFragment;
        const int j = column * Columns::kPerFragment + index % Columns::kPerFragment;
        auto term = static_cast<float>(product[Accumulator::Register(i, j)]);
        if constexpr (kByColumn) term *= by_column[j];
        if constexpr (kByRow) term *= by_row[i];
        accumulator(i, j) += term;
      }
    }
  };

  // Applies the scales that cover all of K, and converts to the type that the epilogue works in.
  template <class Accumulator>
  QUILT_DEVICE static auto Finish(const Group& group, const Work& work, Accumulator& accumulator) {
    constexpr bool kA = kQuant.a.Exists() && !kABlocks;
    constexpr bool kB = kQuant.b.Exists() && !kBBlocks;
    auto result = accumulator.Map([&](int i, int j)
                                      QUILT_LAMBDA { return static_cast<SumOf<Problem::kCType>>(accumulator(i, j)); });
    if constexpr (kA || kB) {
      if (group.K == 0) return result;  // then there may be no scales to read
      std::array<float, Accumulator::Rows::kCount> by_row;
      std::array<float, Accumulator::Columns::kCount> by_column;
      if constexpr (kA) LoadAlong(result.rows, AScales(group, work), by_row);
      if constexpr (kB) LoadAlong(result.columns, BScales(group, work), by_column);
      result.ForEach([&](int i, int j)
                         QUILT_LAMBDA { result(i, j) *= (kA ? by_row[i] : 1.0F) * (kB ? by_column[j] : 1.0F); });
    }
    return result;
  }

 private:
  template <class Axis, class Values>
  QUILT_DEVICE static void FetchAlong(const Axis& axis, const float* line, Values& values) {
    constexpr int kRun = Min(Axis::kAdjacent, 4);
    QUILT_UNROLL
    for (int i = 0; i < Axis::kCount; i += kRun) {
      const auto run = T::LoadLds(reinterpret_cast<const Vector<float, kRun>*>(line + axis[i]));
      QUILT_UNROLL
      for (int j = 0; j < kRun; ++j) values[i + j] = run[j];
    }
  }

  template <class Axis, class Scales, class Values>
  QUILT_DEVICE static void LoadAlong(const Axis& axis, const Scales& scales, Values& values) {
    const std::byte* const at = scales.At(0);
    QUILT_UNROLL
    for (int i = 0; i < Axis::kCount; ++i) values[i] = static_cast<float>(scales.Load(at, axis[i]));
  }
};

}  // namespace quilt::detail
