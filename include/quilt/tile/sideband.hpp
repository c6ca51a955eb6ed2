// What a tile needs besides its boxes of A and B: factors, which travel for several steps at a time because one
// step's would use four bytes of every sector that they touch.
#pragma once

#include <array>
#include <cstddef>

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"
#include "quilt/tile/exponent_copy.hpp"
#include "quilt/tile/factor_copy.hpp"

namespace quilt::detail {

template <class Scaling>
class Sideband {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  static constexpr int kBlocks = 8;
  static constexpr int kSpan = 64;
  using Copy = FactorCopy<Scaling, T::kWaveSize, kBlocks, kSpan>;

 public:
  static constexpr bool kExists = Scaling::kBlocks;
  static constexpr int kSteps = kBlocks * Scaling::kDepth / Problem::kTileK;  // that one batch serves
  using Batch = typename Copy::Table;

  // One wave fills a batch for each kSteps steps. `reserve` waits for room, and `publish` hands the batch on.
  template <class Reserve, class Publish>
  QUILT_DEVICE static void CopyAll(const Group& group, const Work& work, Reserve reserve, Publish publish) {
    const auto for_each_batch = [&](auto copy) QUILT_LAMBDA {
      QUILT_NO_UNROLL
      for (int k = work.k; k < work.k + work.depth; k += kSteps * Problem::kTileK) {
        copy(k);
        publish();
      }
    };
    if constexpr (Scaling::kFloatPerRow) {
      const typename Scaling::AScales a(group, work);
      const typename Scaling::BScales b(group, work);
      if (a.template HasRunsOf<kChunkBytes>(work.k, work.depth))
        return for_each_batch([&](int k) QUILT_LAMBDA { CopyChunks(a, b, work, k, reserve); });
    }
    if constexpr (Scaling::kZeroPoints && !Scaling::kByRow && Scaling::BScales::kLoads == 2) {
      const typename Scaling::BScales b(group, work);
      if (b.HasEights()) return for_each_batch([&](int k) QUILT_LAMBDA { CopyEights(b, work, k, reserve); });
    }
    if constexpr (Scaling::kMxColumns) {
      using Exponents = ExponentCopy<Problem, kBlocks>;
      const typename Scaling::BScales b(group, work);
      if (b.template HasRunsOf<8>(work.k, work.depth)) return Exponents::template Copy<8>(b, work, reserve, publish);
      if (b.template HasRunsOf<2>(work.k, work.depth)) return Exponents::template Copy<2>(b, work, reserve, publish);
    }
    const Copy copy(group, work, T::LaneId());
    for_each_batch([&](int k) QUILT_LAMBDA {
      QUILT_NO_UNROLL
      for (int first = 0; first < Max(work.rows, Scaling::kByColumn ? Problem::kTileN : 0); first += kSpan) {
        const auto registers = copy.Load(k, first);
        copy.Write(registers, reserve(), first);
      }
    });
  }

 private:
  // The usual case in a third of the instructions, which this wave takes from the math waves beside it.
  // A lane transposes squares of four rows by four blocks.
  template <class AScales, class BScales, class Reserve>
  QUILT_DEVICE static void CopyChunks(const AScales& a, const BScales& b, const Work& work, int first_k,
                                      Reserve reserve) {
    using Four = Vector<float, 4>;
    constexpr int kDepth = 4 * Scaling::kDepth;
    const int block = T::LaneId() % 2 * 4;
    const int k = first_k + (first_k + kDepth < work.k + work.depth ? block * Scaling::kDepth : 0);
    std::array<Four, Scaling::kFolds> folded;
    QUILT_UNROLL
    for (int i = 0; i < 4 * Scaling::kFolds; ++i) {
      folded[i / 4][i % 4] = 1;
      if constexpr (Scaling::kFoldsB)
        folded[i / 4][i % 4] = b.Value(b.Load(b.At(k + i % 4 * Scaling::kDepth), i / 4 * Scaling::kFoldedColumns));
    }
    const std::byte* const at = a.At(k);
    QUILT_NO_UNROLL
    for (int row = T::LaneId() / 2 * 4; row < RoundUp(work.rows, kSpan); row += kSpan) {
      std::array<Four, 4> square;
      QUILT_UNROLL
      for (int i = 0; i < 4; ++i) square[i] = a.template Load<Four>(at, row + i);
      Batch& batch = reserve();
      QUILT_UNROLL
      for (int i = 0; i < 4 * Scaling::kFolds; ++i) {
        const int j = i % 4;
        const float factor = folded[i / 4][j];
        const Four line = {
            {square[0][j] * factor, square[1][j] * factor, square[2][j] * factor, square[3][j] * factor}};
        T::StoreLds(reinterpret_cast<Four*>(&batch.by_row[i / 4 * kBlocks + block + j][row]), line);
      }
    }
  }

  // The usual case of int4 weights. A lane takes eight columns of every other block.
  template <class BScales, class Reserve>
  QUILT_DEVICE static void CopyEights(const BScales& b, const Work& work, int first_k, Reserve reserve) {
    const int odd = T::LaneId() / 16;
    QUILT_NO_UNROLL
    for (int first = 0; first < Problem::kTileN; first += 128) {
      const int column = first + T::LaneId() % 16 * 8;
      std::array<typename BScales::Eight, kBlocks / 2> eights;
      QUILT_UNROLL
      for (int i = 0; i < kBlocks / 2; ++i)
        eights[i] = b.LoadEight(b.At(Min(first_k + (2 * i + odd) * Scaling::kDepth, work.k + work.depth - 1)), column);
      Batch& batch = reserve();
      if (column >= Problem::kTileN) continue;
      QUILT_UNROLL
      for (int i = 0; i < kBlocks; ++i) {
        Vector<float, 4> factors;
        Chunk addends;
        QUILT_UNROLL
        for (int j = 0; j < 4; ++j) {
          factors[j] = b.Value(eights[i / 2][i % 2 * 4 + j]);
          addends[j] = b.Addends(eights[i / 2][i % 2 * 4 + j]);
        }
        const int block = i / 2 * 2 + odd;
        T::StoreLds(reinterpret_cast<Vector<float, 4>*>(&batch.by_column[block][column]) + i % 2, factors);
        T::StoreLds(reinterpret_cast<Chunk*>(&batch.addends[block][column]) + i % 2, addends);
      }
    }
  }
};

}  // namespace quilt::detail
