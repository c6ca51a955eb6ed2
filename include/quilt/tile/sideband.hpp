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
#include "quilt/target/unroll.hpp"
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
      if (a.RowsAreAdjacent()) return for_each_batch([&](int k) QUILT_LAMBDA { CopyColumns(a, b, work, k, reserve); });
    }
    if constexpr (Scaling::kZeroPoints && !Scaling::kByRow && Scaling::BScales::kLoads == 2) {
      const typename Scaling::BScales b(group, work);
      if (b.HasEights()) return for_each_batch([&](int k) QUILT_LAMBDA { CopyEights(b, work, k, reserve); });
    }
    if constexpr (Scaling::kMxColumns) {
      const typename Scaling::BScales b(group, work);
      if (b.template HasRunsOf<2>(work.k, work.depth)) return CopyPairs(b, work, reserve, publish);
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

  // For scales that lie as the table does. They touch the fewest lines of the cache, whose bandwidth WGMMA needs.
  template <class AScales, class BScales, class Reserve>
  QUILT_DEVICE static void CopyColumns(const AScales& a, const BScales& b, const Work& work, int first_k,
                                       Reserve reserve) {
    constexpr int kDown = kSpan / T::kWaveSize;
    const auto k = [&](int block)
                       QUILT_LAMBDA { return Min(first_k + block * Scaling::kDepth, work.k + work.depth - 1); };
    float folded = 1;  // a lane's is for one block of one fold
    if constexpr (Scaling::kFoldsB)
      folded = b.Value(b.Load(b.At(k(T::LaneId() % kBlocks)), T::LaneId() / kBlocks * Scaling::kFoldedColumns));
    QUILT_NO_UNROLL
    for (int row = T::LaneId(); row < RoundUp(work.rows, kSpan); row += kSpan) {
      std::array<float, kBlocks * kDown> scales;
      QUILT_UNROLL
      for (int i = 0; i < kBlocks * kDown; ++i) scales[i] = a.Load(a.At(k(i / kDown)), row + i % kDown * T::kWaveSize);
      Batch& batch = reserve();
      QUILT_UNROLL
      for (int line = 0; line < kBlocks * Scaling::kFolds; ++line) {
        const auto factor = std::bit_cast<float>(T::Shuffle(std::bit_cast<int>(folded), line));
        QUILT_UNROLL
        for (int i = 0; i < kDown; ++i)
          T::StoreLds(&batch.by_row[line][row + i * T::kWaveSize], scales[line % kBlocks * kDown + i] * factor);
      }
    }
  }

  // The usual case of MXFP4 weights. A lane takes two blocks of four columns in every 32. A batch is used up sooner
  // than a load returns, so several are in flight.
  template <class BScales, class Reserve, class Publish>
  QUILT_DEVICE static void CopyPairs(const BScales& b, const Work& work, Reserve reserve, Publish publish) {
    using Pairs = std::array<std::uint32_t, Problem::kTileN / 8>;
    constexpr int kAhead = Problem::kTileN <= 128 ? 3 : Problem::kTileN <= 192 ? 2 : 1;
    const int block = T::LaneId() / 8 * 2;
    const int column = T::LaneId() % 8 * 4;
    const int end = work.k + work.depth;
    const auto load = [&](Pairs& pairs, int k) QUILT_LAMBDA {
      if (k >= end) return;
      const std::byte* const at = b.At(Min(k + block * 32, (end - 1) / 64 * 64));
      const int first = T::Opaque(column);  // or every address would stay in registers
      QUILT_UNROLL
      for (unsigned i = 0; i < pairs.size(); ++i)
        pairs[i] = b.template Load<std::uint16_t>(at, first + i / 4 * 32 + i % 4);
    };
    std::array<Pairs, kAhead> in_flight{};
    QUILT_UNROLL
    for (int slot = 0; slot < kAhead; ++slot) load(in_flight[slot], work.k + slot * kBlocks * 32);
    int k = work.k;
    Cycle<kAhead>([&](int slot) QUILT_LAMBDA {
      if (k >= end) return false;
      Batch& batch = reserve();
      QUILT_UNROLL
      for (int i = 0; i < Problem::kTileN / 16; ++i) {
        Vector<float, 4> factors;
        QUILT_UNROLL
        for (int j = 0; j < 4; ++j) factors[j] = PowerOfTwo(in_flight[slot][i / 2 * 4 + j] << (23 - i % 2 * 8));
        T::StoreLds(reinterpret_cast<Vector<float, 4>*>(&batch.by_column[block + i % 2][column + i / 2 * 32]), factors);
      }
      publish();
      load(in_flight[slot], k + kAhead * kBlocks * 32);
      k += kBlocks * 32;
      return true;
    });
  }

  // Of an E8m0 that lies where a float has its exponent. Zero becomes a subnormal number, and infinity NaN.
  QUILT_DEVICE static float PowerOfTwo(std::uint32_t bits) {
    const auto power = std::bit_cast<float>(Max(bits & 0x7F800000, 1U << 22));
    return power * 0 + power;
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
