// FusedEpilogue does what a mixture-of-experts layer does between and after its products. After the elementwise
// operation it adds a bias, gates, weighs each row, requantizes, and scatters the rows; a group's `fusion` and `ids`
// say which.
#pragma once

#include "quilt/epilogue/epilogue_base.hpp"
#include "quilt/epilogue/fused_rows.hpp"

namespace quilt {

// Results pass through LDS in the problem's type for C. `Stored` is E's: an 8-bit float or int8 gets a float32 scale
// for each 1 x 128, and an Mx gets its own.
template <class Problem, class Stored = typename Problem::CDataType, class Operation = PassThrough,
          class Gate = GroupActivation, class Bias = typename Problem::CDataType>
struct FusedEpilogue : EpilogueBase<Problem, Operation> {
  static constexpr DataType kStoredType = kDataTypeOf<typename detail::StoredAs<Stored>::Element>;
  static constexpr ScaleBlock kStoredScales = detail::StoredAs<Stored>::kScales;
  static constexpr DataType kBiasType = kDataTypeOf<Bias>;

  QUILT_RULE(kFloatRows, "FusedEpilogue needs a row-major C, and floats of 8, 16 or 32 bits, int8 or an Mx, to store",
             Problem::kOptions.c_layout == Layout::kRowMajor && detail::IsWideFloat(Problem::kCType) &&
                 detail::IsWideFloat(kBiasType) && (detail::IsWideFloat(kStoredType) || kStoredScales.Exists()));
  QUILT_RULE(kWholeBlocks,
             "to store 8 bits, the block needs a multiple of 128 columns (for an Mx, of its block), or twice that if "
             "gated, and StoreMode::kSet",
             !kStoredScales.Exists() || (Problem::kTileN % (kStoredScales.k << Problem::kOptions.gated) == 0 &&
                                         Problem::kOptions.store == StoreMode::kSet));
  static constexpr bool kValid = kFloatRows && kWholeBlocks;

  template <int kOwnRows>
  using Staged = detail::FusedRows<Problem, kOwnRows, Stored, Gate, Bias>;

  template <class Accumulator, class WaveGroup>
  QUILT_DEVICE static void Store(const detail::Group& group, const Work& work, Accumulator acc, WaveGroup& waves) {
    using Rows = Staged<WaveGroup::kRows>;
    Rows::Fill(acc, work.rows, waves,
               [&](int first, int rows) QUILT_LAMBDA { waves.Flush(group, work, Rows{{}, work.row + first, rows}); });
  }
};

}  // namespace quilt
