// Applies the scales that cover all of K, and the decoder's divisor, to a finished accumulator.
#pragma once

#include "quilt/quant/scaling.hpp"

namespace quilt::detail {

template <class Scaling>
class FinalScaling {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;

 public:
  // The warp-specialised pipeline stages a tile's scales in LDS.
  struct alignas(16) Staged {
    Array<float, Problem::kTileM> by_row;
    Array<float, Problem::kTileN> by_column;
  };

  // One wave calls this.
  QUILT_DEVICE static void Stage(const Group& group, const Work& work, Staged& staged) {
    if (group.K == 0) return;
    const auto [by_row, by_column] = Load(group, work, Lanes<Problem::kTileM>{}, Lanes<Problem::kTileN>{});
    QUILT_UNROLL
    for (unsigned i = 0; i < by_row.size(); ++i) T::StoreLds(&staged.by_row[Lanes<0>{}[i]], by_row[i]);
    QUILT_UNROLL
    for (unsigned i = 0; i < by_column.size(); ++i) T::StoreLds(&staged.by_column[Lanes<0>{}[i]], by_column[i]);
  }

  // It also converts to the type that the epilogue works in.
  template <class Acc, class WaveGroup>
  QUILT_DEVICE static auto Apply(const Group& group, const Work& work, Acc& acc, WaveGroup& waves) {
    QUILT_ORDERED_MATH
    auto result =
        acc.Map([&](int i, int j) QUILT_LAMBDA { return static_cast<AccumulatorOf<Problem::kCType>>(acc(i, j)); });
    if constexpr (IsFourBit(Problem::kBType) && SizeOf(Problem::kAType) == 2) {
      constexpr float kDivisor =
          FourBitDecoder<T, typename Problem::BDataType, Problem::kAType, Scaling::kInDecoder>::Divisor();
      if constexpr (kDivisor != 1) result.ForEach([&](int i, int j) QUILT_LAMBDA { result(i, j) *= kDivisor; });
    }
    if constexpr (Scaling::kFinishesA || Scaling::kFinishesB) {
      LaneScales<typename Acc::Rows, typename Acc::Columns> scales{};
      if (group.K != 0) {  // or else there may be no scales to read
        if constexpr (requires { requires WaveGroup::kStagesScales; }) {
          FetchAlong<T>(acc.rows, waves.StagedScales().by_row.data() + waves.first_row(), scales.by_row);
          FetchAlong<T>(acc.columns, waves.StagedScales().by_column.data(), scales.by_column);
        } else {
          scales = Load(group, work, acc.rows, acc.columns);
        }
      }
      result.ForEach([&](int i, int j) QUILT_LAMBDA { result(i, j) *= scales.by_row[i] * scales.by_column[j]; });
    }
    if constexpr (Scaling::kPairs) {
      if (group.bg_ptr == nullptr) return result;
      const TileLines<Problem, false> columns(group, work);
      Array<float, Acc::Columns::kCount> factors;
      QUILT_UNROLL
      for (int j = 0; j < Acc::Columns::kCount; ++j)
        factors[j] = T::LoadGlobal(group.bg_ptr + columns.base + columns(acc.columns[j]));
      result.ForEach([&](int i, int j) QUILT_LAMBDA { result(i, j) *= factors[j]; });
    }
    return result;
  }

  // One wave calls this well before the tile's end.
  QUILT_DEVICE static void PrefetchFactors(const Group& group, const Work& work) {
    const TileLines<Problem, false> columns(group, work);
    if (Scaling::kPairs && group.bg_ptr != nullptr)
      T::Touch(group.bg_ptr + columns.base + columns(T::LaneId() * Problem::kTileN / T::kWaveSize));
  }

 private:
  // One wave covers this axis alone.
  template <int kLength>
  struct Lanes {
    static constexpr int kCount = kLength / T::kWaveSize;
    QUILT_DEVICE int operator[](int index) const { return index * T::kWaveSize + T::LaneId(); }
  };

  template <class Rows, class Columns>
  struct LaneScales {
    Array<float, Rows::kCount> by_row;
    Array<float, Columns::kCount> by_column;
  };

  template <class Rows, class Columns>
  QUILT_DEVICE static LaneScales<Rows, Columns> Load(const Group& group, const Work& work, Rows rows, Columns columns) {
    return {LoadAlong<Scaling::kFinishesA, typename Scaling::AScales>(group, work, rows),
            LoadAlong<Scaling::kFinishesB, typename Scaling::BScales>(group, work, columns)};
  }

  template <bool kExist, class Scales, class Axis>
  QUILT_DEVICE static auto LoadAlong(const Group& group, const Work& work, const Axis& axis) {
    Array<float, Axis::kCount> values;
    const Scales scales(group, work);
    QUILT_UNROLL
    for (int i = 0; i < Axis::kCount; ++i) {
      values[i] = 1;
      if constexpr (kExist) values[i] = static_cast<float>(scales.Load(scales.At(0), axis[i]));
    }
    return values;
  }
};

}  // namespace quilt::detail
