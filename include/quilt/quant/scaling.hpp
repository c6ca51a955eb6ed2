// Scaling decides where scales apply. One that varies along K multiplies its block's product as that joins the
// accumulator, unless the matrix instruction or the decoder applies it. final_scaling.hpp applies the others.
#pragma once

#include "quilt/quant/formats/int4.hpp"
#include "quilt/quant/formats/nvfp4.hpp"
#include "quilt/quant/scale_view.hpp"

namespace quilt::detail {

constexpr bool IsSupportedScale(const ScaleBlock& block, Operand operand) {
  if (!block.Exists()) return true;
  const bool whole_k = block.k == ScaleBlock::kWhole;
  return (whole_k || block.k == 32 || block.k == 64 || block.k == 128) &&
         (block.rows == 1 || (block.rows == 128 && operand == kBq) || (block.rows == ScaleBlock::kWhole && whole_k)) &&
         (IsWideFloat(block.type) || IsFloat8(block.type) || block.type == DataType::kE8m0);
}

template <class Element>
constexpr bool SuitsMxInstruction(const ScaleBlock& block) {
  return requires { WeightFormatOf<Element>::kMxOperand; } && (!block.VariesAlongK() || block.type == DataType::kE8m0);
}

// B's format reads the scales itself if it has zero points, or if they come in pairs.
template <class Problem, ScaleBlock kBlock, class Format = WeightFormatOf<typename Problem::BDataType>>
struct BScalesOf : std::type_identity<ScaleView<Problem, kBlock, kBq>> {};
template <class Problem, ScaleBlock kBlock, class Format>
  requires(Format::HasZeroPoints(Problem::kAType, kBlock))
struct BScalesOf<Problem, kBlock, Format>
    : std::type_identity<typename Format::template ScaleView<Problem, SizeOf(kBlock.type)>> {};

template <class Problem, ScaleBlock kBlock, class Format>
  requires requires { typename Format::template PairedScaleView<Problem>; }
struct BScalesOf<Problem, kBlock, Format> : std::type_identity<typename Format::template PairedScaleView<Problem>> {};

// Reads a lane's scales along one axis of its accumulator, from a line of them in LDS.
template <class T, class Axis, class Values>
QUILT_DEVICE void FetchAlong(const Axis& axis, const float* line, Values& values) {
  constexpr int kRun = Min(Axis::kAdjacent, 4);
  QUILT_UNROLL
  for (int i = 0; i < Axis::kCount; i += kRun) {
    const auto run = T::LoadLds(reinterpret_cast<const Vector<float, kRun>*>(line + axis[i]));
    QUILT_UNROLL
    for (int j = 0; j < kRun; ++j) values[i + j] = run[j];
  }
}

// To a pipeline this is an opaque parameter, `Numerics`, of the tile layer's classes.
template <class GemmProblem, QuantType kQuant, WayOfB kWay = WayOfB::kWidenedForLds>
struct Scaling {
  using Problem = GemmProblem;
  using T = typename Problem::Target;
  using AScales = ScaleView<Problem, kQuant.a, kAq>;
  using BScales = typename BScalesOf<Problem, kQuant.b>::type;
  using BFormat = WeightFormatOf<typename Problem::BDataType>;
  static constexpr bool kByLane = kWay == WayOfB::kByLane;
  static constexpr bool kPairs = requires { typename BFormat::template PairedScaleView<Problem>; };

  // Every step needs the zero points, so their scales travel with them even if they cover all of K.
  static constexpr bool kZeroPoints = requires { &BScales::Addends; };
  static constexpr ScaleBlock kBScales = kQuant.b;
  static constexpr bool kScalesA = kQuant.a.Exists();
  static constexpr bool kPowersInA = kQuant.a.type == DataType::kE8m0;
  static constexpr bool kABlocks = kQuant.a.VariesAlongK();
  static constexpr bool kBBlocks = kQuant.b.VariesAlongK() || kZeroPoints;
  static constexpr bool kBlocks = kABlocks || kBBlocks;
  static constexpr bool kInInstruction = T::kHasMx && !kByLane && kBlocks &&
                                         Problem::kTileK / Problem::kWavesK >= 128 &&
                                         SuitsMxInstruction<typename Problem::ADataType>(kQuant.a) &&
                                         SuitsMxInstruction<typename Problem::BDataType>(kQuant.b);
  // A scale of B that covers many columns is folded into the rows' scales as they are staged.
  static constexpr bool kFoldsB = kBBlocks && kQuant.b.rows > 1 && !kInInstruction;
  static constexpr bool kByRow = kABlocks || kFoldsB;
  static constexpr bool kByColumn = kBBlocks && !kFoldsB;
  static constexpr int kSharedColumns = Min(128, Problem::kTileN / (Problem::kOptions.gated ? 2 : 1));
  static constexpr int kFoldedColumns = kFoldsB ? kSharedColumns : Problem::kTileN;
  static constexpr int kFolds = CeilDiv(Problem::kTileN, kFoldedColumns);

  // A wave takes kWaveDepth of a step's K, and kDepth of those share their scales. Split-K cuts at multiples of
  // kSliceUnit.
  static constexpr int kWaveDepth = Problem::kTileK / Problem::kWavesK;
  static constexpr int kDepth = kInInstruction && T::kScalesByBlock
                                    ? 32
                                    : Min(kWaveDepth, Min(kABlocks ? kQuant.a.k : ScaleBlock::kWhole,
                                                          kBBlocks ? Max(kQuant.b.k, 32) : ScaleBlock::kWhole));
  static constexpr int kSliceUnit =
      Max(Problem::kTileK, Max(kABlocks ? kQuant.a.k : 1, kQuant.b.VariesAlongK() ? kQuant.b.k : 1));

  static constexpr bool kMxColumns = !kByRow && kQuant.b == QuantType::BQuantMx.b;
  // Scaling a block's weights costs less than scaling its products if a wave has many rows, and nothing on gfx950 or
  // with a multiply-add for bf16.
  static constexpr bool kInDecoder =
      kPairs || (kMxColumns && Problem::kAType == DataType::kBf16 &&
                 (IsFloat8(Problem::kBType)
                      ? kWay != WayOfB::kWidenedForLds
                      : (T::kWidensFp4 || T::kHasBf16Fma || kByLane || Problem::kTileM / Problem::kWavesM >= 64) &&
                            requires { typename BFormat::template ScalingDecoder<T, DataType::kBf16>; }));
  static constexpr bool kHasAddends = kZeroPoints || kInDecoder;
  static constexpr bool kPromotes = kBlocks && !kInInstruction && !kInDecoder;
  // A wave holds fragments for kPartDepth of K at once, so no instruction may span more. Decoded weights take four
  // times their room, so a block of them comes in several parts.
  static constexpr bool kSplitsBlocks =
      kBlocks && IsFourBit(Problem::kBType) && SizeOf(Problem::kAType) == 2 && kDepth > 32;
  static constexpr int kPartDepth = kInInstruction ? 128 : kSplitsBlocks ? 32 : kDepth;

  // Here every block has its own float for each row, and at most one scale of B for each fold.
  static constexpr bool kFloatPerRow = kQuant.a.k == kDepth && kQuant.a.type == DataType::kFloat32 && !kByColumn;

  using Product = AccumulatorOf<Problem::kWideType>;
  using AccType = std::conditional_t<kBlocks, float, Product>;

  QUILT_RULE(kKnownBlocks,
             "scale blocks span 32, 64, 128 or all of K, 1 row of A, and 1 or 128 columns of B; "
             "scales are floats of 8, 16 or 32 bits, or E8m0",
             IsSupportedScale(kQuant.a, kAq) && (kPairs || IsSupportedScale(kQuant.b, kBq)));
  QUILT_RULE(kPairsFit, "Nvfp4Weights need their own kScales, and a 16-bit A whose scales do not vary along K",
             !kPairs || (kQuant.b == QuantType::BQuantNv.b && SizeOf(Problem::kAType) == 2 && !kABlocks));
  QUILT_RULE(kWholeBlocks,
             "with scales for 128 columns of B, neither a block nor a wave's share may straddle them; "
             "give each wave 16, 32, 64 or 128 columns, and if gated at most half of the block's",
             kByLane || kQuant.b.rows != 128 ||
                 (128 % kSharedColumns == 0 && Problem::kTileN % kSharedColumns == 0 &&
                  kSharedColumns % (Problem::kTileN / Problem::kWavesN) == 0 &&
                  (!Problem::kOptions.gated || Problem::kTileN / kSharedColumns % 2 == 0)));
  QUILT_RULE(kFloatOutput, "scaled results are not integers; use a floating-point C",
             Problem::kCType != DataType::kInt32 || !(kQuant.a.Exists() || kQuant.b.Exists()));

  static constexpr bool kValid = kKnownBlocks && kPairsFit && kWholeBlocks && kFloatOutput;

  // A Table holds the scales of kCount consecutive blocks in LDS. The padding spreads the blocks over the banks.
  template <int kCount, int kMultiple>
  struct alignas(16) Table {
    static constexpr int kPadding = kCount == 2 ? 16 : kCount == 4 ? 8 : 4;
    template <class Value, int kLength, int kLines>
    using Lines = Array<Array<Value, RoundUp(kLength, kMultiple) + kPadding>, kLines>;

    Lines<float, Problem::kTileM, kByRow ? kFolds * kCount : 0> by_row;
    alignas(16) Lines<float, Problem::kTileN, kByColumn ? kCount : 0> by_column;
    alignas(16) Lines<std::uint32_t, Problem::kTileN, kZeroPoints ? kCount : 0> addends;
  };

  // Returns the decoder's addends for one block of a lane's columns, in the fragment of B that starts at `column`.
  template <class Atom, class Scales>
  QUILT_DEVICE static auto FetchAddends(const Scales& table, int block, int column, int lane) {
    const std::uint32_t* line = nullptr;
    if constexpr (kZeroPoints) line = table.addends[block].data() + column;
    if constexpr (kInDecoder) line = reinterpret_cast<const std::uint32_t*>(table.by_column[block].data() + column);
    if constexpr (Atom::kMovesMatrices) {
      return Array<std::uint32_t, 2>{T::LoadLds(line + lane / 4), T::LoadLds(line + lane / 4 + 8)};
    } else {
      return Array<std::uint32_t, 1>{T::LoadLds(line + lane % 16)};
    }
  }

  // A register of exponents serves this many fragments, and the instruction picks one.
  static constexpr int kPicks = T::kWaveSize / 16;
  template <int kDown, int kAcross>
  struct LaneExponents {
    Array<int, CeilDiv(kDown, kPicks)> by_row;
    Array<int, CeilDiv(kAcross, kPicks)> by_column;

    template <class Table, class Rows, class Columns>
    QUILT_DEVICE void Fetch(const Table& table, int block, const Rows& rows, const Columns& columns) {
      Read<kByRow>(table.by_row, block, rows, by_row);
      Read<kByColumn>(table.by_column, block, columns, by_column);
    }
  };

  // These are one block's scales for one lane's accumulator.
  template <class Accumulator>
  struct Scales {
    using Rows = typename Accumulator::Rows;
    using Columns = typename Accumulator::Columns;
    Array<float, kByRow ? Rows::kCount : 0> by_row;
    Array<float, kByColumn ? Columns::kCount : 0> by_column;

    // The accumulator starts at `first_row` of the table.
    template <int kCount, int kMultiple>
    QUILT_DEVICE void Fetch(const Table<kCount, kMultiple>& table, int block, const Rows& rows, const Columns& columns,
                            int first_row = 0) {
      if constexpr (kByRow) {
        const int fold = kFolds == 1 ? 0 : columns.origin / kFoldedColumns;
        FetchAlong<T>(rows, table.by_row[fold * kCount + block].data() + first_row, by_row);
      }
      if constexpr (kByColumn) FetchAlong<T>(columns, table.by_column[block].data(), by_column);
    }

    // Adds the block's product for one fragment to the accumulator. kApart keeps the compiler from packing the FMAs.
    template <bool kApart = false, class Fragment>
    QUILT_DEVICE void Promote(const Fragment& product, int row, int column, Accumulator& accumulator) const {
      QUILT_ORDERED_MATH
      QUILT_UNROLL
      for (int index = 0; index < Rows::kPerFragment * Columns::kPerFragment; ++index) {
        const int i = row * Rows::kPerFragment + index / Columns::kPerFragment;
        const int j = column * Columns::kPerFragment + index % Columns::kPerFragment;
        const auto term = static_cast<float>(product[Accumulator::Register(i, j)]);
        float& sum = accumulator(i, j);
        if constexpr (kByRow && kByColumn) {
          sum = T::MultiplyAdd(term * by_column[j], by_row[i], sum);
        } else if constexpr (kByColumn) {
          sum = T::Apart(sum + term * by_column[j]);
        } else if constexpr (kByRow && kApart) {
          sum = T::Apart(sum + term * by_row[i]);
        } else if constexpr (kByRow) {
          sum += term * by_row[i];
        } else {
          sum += term;
        }
      }
    }

    // This one packs them, for scales by row. Both halves of a pair's scale are set, because an idle half may be given
    // a register that a load is writing, and the FMA would wait for that.
    template <class Fragment>
    QUILT_DEVICE void PromoteInPairs(const Fragment& product, int row, int column, Accumulator& accumulator) const {
      QUILT_ORDERED_MATH
      constexpr int kRows = Rows::kPerFragment;
      auto& sums = accumulator.Fragment(row, column);
      QUILT_UNROLL
      for (int i = 0; i < kRows * Columns::kPerFragment; i += 2) {
        const auto scale =
            T::Apart(Vector<float, 2>{{by_row[row * kRows + i % kRows], by_row[row * kRows + (i + 1) % kRows]}});
        const auto pair =
            T::Apart(Vector<float, 2>{{sums[i] + product[i] * scale[0], sums[i + 1] + product[i + 1] * scale[1]}});
        sums[i] = pair[0], sums[i + 1] = pair[1];
      }
    }
  };

  static constexpr bool kFinishesA = kQuant.a.Exists() && !kABlocks;
  static constexpr bool kFinishesB = kQuant.b.Exists() && !kBBlocks;

 private:
  template <bool kExist, class Blocks, class Axis, class Words>
  QUILT_DEVICE static void Read(const Blocks& blocks, int block, const Axis& axis, Words& words) {
    if constexpr (kExist) {
      blocks.Read(block, axis, words);
    } else {
      // The chip reads a scale in a scalar register as a float, and ROCm 7.0 would put this constant in one
      // (llvm/llvm-project#158117).
      QUILT_UNROLL
      for (int& word : words) word = T::Apart(0x7F7F7F7F);
    }
  }
};

}  // namespace quilt::detail
