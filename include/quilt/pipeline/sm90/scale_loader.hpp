// The scale loader brings scales into LDS for several steps at a time, because one step's would use only four bytes of
// every sector that they touch.
#pragma once

#include "quilt/pipeline/sm90/scale_bytes.hpp"
#include "quilt/quant/final_scaling.hpp"
#include "quilt/target/control_flow.hpp"
#include "quilt/tile/scale_copy.hpp"

namespace quilt::detail {

template <class Scaling>
class ScaleLoader {
  using Problem = typename Scaling::Problem;
  using T = typename Problem::Target;
  static constexpr int kBlocks = 8;
  static constexpr int kSpan = 512 / kBlocks;
  using Copy = ScaleCopy<Scaling, T::kWaveSize, kBlocks, kSpan>;

 public:
  static constexpr bool kEachStep = Scaling::kBlocks;
  // If no scale varies along K, a tile has one batch, for its end, so that no consumer waits there for memory.
  static constexpr bool kAtEnd = !kEachStep && (Scaling::kFinishesA || Scaling::kFinishesB);
  static constexpr bool kAsBytes = Scaling::kInDecoder || (Scaling::kMxColumns && IsFourBit(Problem::kBType));
  using Batch = std::conditional_t<kAtEnd, typename FinalScaling<Scaling>::Staged,
                                   std::conditional_t<kAsBytes, ScaleBytes<Scaling>, typename Copy::Table>>;
  static constexpr int kSteps =
      (kAsBytes ? 32 * Scaling::kBScales.k : kBlocks * Scaling::kDepth) / Problem::kTileK;  // that one batch serves

  // These give a consumer what it needs for the block at element `k` of a batch.
  QUILT_DEVICE static std::uint32_t Addends(const Batch& batch, unsigned k, int column) {
    if constexpr (Scaling::kPairs) {
      const std::uint8_t* const pair = batch.Column(column) + k / 32 * 2;
      return std::bit_cast<std::uint32_t>(Scaling::BScales::Value({T::LoadLds(pair), T::LoadLds(pair + 1)}));
    } else if constexpr (Scaling::kInDecoder && !IsFourBit(Problem::kBType)) {
      return std::bit_cast<std::uint32_t>(static_cast<float>(E8m0{T::LoadLds(batch.Column(column) + k / 32)}));
    } else if constexpr (Scaling::kInDecoder) {
      // The decoder makes NaN of the greatest exponent by itself.
      return Max(T::AsItIs(std::uint32_t{T::LoadLds(batch.Column(column) + k / 32)} << 23), 1U << 22);
    } else if constexpr (Scaling::kZeroPoints) {
      return T::LoadLds(&batch.addends[k / Scaling::kDepth][column]);
    } else {
      return FourBitDecoder<T, typename Problem::BDataType, Problem::kAType, false>::kPlainAddends;
    }
  }

  template <class Scales, class Acc>
  QUILT_DEVICE static void Fetch(const Batch& batch, unsigned k, const Acc& acc, int first_row, Scales& scales) {
    if constexpr (kAsBytes) {
      QUILT_UNROLL
      for (int j = 0; j < Acc::Columns::kCount; ++j)
        scales.by_column[j] = static_cast<float>(E8m0{T::LoadLds(batch.Column(acc.columns[j]) + k / 32)});
    } else {
      scales.Fetch(batch, k / Scaling::kDepth, acc.rows, acc.columns, first_row);
    }
  }

  // One wave fills a batch for each kSteps steps. `reserve` waits for room, and `publish` hands the batch on.
  template <class Reserve, class Publish>
  QUILT_DEVICE static void CopyAll(const Group& group, const Work& work, Reserve reserve, Publish publish) {
    if constexpr (kAtEnd) {
      FinalScaling<Scaling>::Stage(group, work, reserve());
      publish();
    } else if constexpr (kAsBytes) {
      const ScaleView<Problem, Scaling::kBScales, kBq> b(group, work);
      FinalScaling<Scaling>::PrefetchFactors(group, work);
      QUILT_NO_UNROLL
      for (int k = work.k; k < work.k + work.depth; k += Batch::kDepth) {
        reserve().Start(b, k, work.k + work.depth);
        publish();
      }
    } else if constexpr (kEachStep) {
      CopyBatches(group, work, reserve, publish);
    }
  }

 private:
  template <class Reserve, class Publish>
  QUILT_DEVICE static void CopyBatches(const Group& group, const Work& work, Reserve reserve, Publish publish) {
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
      return for_each_batch([&](int k) QUILT_LAMBDA { CopyFloats(a, b, work, k, reserve()); });
    }
    if constexpr (Scaling::kZeroPoints && !Scaling::kByRow && Scaling::BScales::kLoads == 2) {
      const typename Scaling::BScales b(group, work);
      if (b.HasEights()) return for_each_batch([&](int k) QUILT_LAMBDA { CopyEights(b, work, k, reserve); });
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

  // Copies float scales of rows, the usual case. A load takes as long as several steps, so all are in flight at once,
  // straight to LDS. There a lane multiplies squares of four rows by four blocks, which it must also transpose if they
  // came by chunks.
  template <class AScales, class BScales>
  QUILT_DEVICE static void CopyFloats(const AScales& a, const BScales& b, const Work& work, int first_k, Batch& batch) {
    using Four = Vector<float, 4>;
    const auto k_of = [&](int block) QUILT_LAMBDA { return first_k + block * Scaling::kDepth; };
    const auto place = [&](int line, int row)
                           QUILT_LAMBDA { return reinterpret_cast<Four*>(&batch.by_row[line][row]); };
    const int end = work.k + work.depth;
    const bool by_chunks = a.template HasRunsOf<kChunkBytes>(work.k, work.depth);
    const int block = T::LaneId() / 16 * 4;
    const auto for_each_square = [&](auto visit) QUILT_LAMBDA {
      QUILT_NO_UNROLL
      for (int row = T::LaneId() % 16 * 4; row < work.rows && k_of(block) < end; row += kSpan) visit(row);
    };
    // Blocks that the last step has past the end of K multiply zeros, so they too need finite scales.
    constexpr int kInStep = kBlocks / kSteps;
    if (const int mine = T::LaneId() % kBlocks; !by_chunks && k_of(mine / kInStep * kInStep) < end) {
      const std::byte* const at = a.At(kInStep == 1 ? k_of(mine) : Min(k_of(mine), end - 1));
      for (int row = T::LaneId() / kBlocks; row < work.rows; row += T::kWaveSize / kBlocks)
        T::CopyToLds(a.template Address<float>(at, Problem::kOptions.gather_a ? a.LineOf(row) : row), 4,
                     &batch.by_row[mine][row]);
    } else if (by_chunks) {
      const std::byte* const at = a.At(k_of(block));
      for_each_square([&](int row) QUILT_LAMBDA {
        QUILT_UNROLL
        for (int i = 0; i < 4; ++i)
          T::CopyToLds(a.template Address<Four>(at, a.LineOf(row + i)), kChunkBytes, place(block + i, row));
      });
    }
    const auto folded = FoldedScales(b, first_k, end, block);
    T::AwaitCopies();
    T::SyncWave();
    for_each_square([&](int row) QUILT_LAMBDA {
      Array<Four, 4> square;
      QUILT_UNROLL
      for (int i = 0; i < 4; ++i) square[i] = T::LoadLds(place(block + i, row));
      QUILT_UNROLL
      for (unsigned i = 0; i < folded.size(); ++i) {
        Four line;
        QUILT_UNROLL
        for (int j = 0; j < 4; ++j) line[j] = (by_chunks ? square[j][i % 4] : square[i % 4][j]) * folded[i];
        T::StoreLds(place(i / 4 * kBlocks + block + i % 4, row), line);
      }
    });
  }

  // Returns B's scales for four blocks from `block`, fold by fold. A lane loads one. The shuffles also stop ptxas from
  // putting the load after the caller's wait, which would make two round trips of one.
  template <class BScales>
  QUILT_DEVICE static auto FoldedScales(const BScales& b, int first_k, int end, int block) {
    float mine = 1;
    if constexpr (Scaling::kFoldsB) {
      const int k = Min(first_k + T::LaneId() % kBlocks * Scaling::kDepth, end - 1);
      mine = b.Value(b.Load(b.At(k), T::LaneId() / kBlocks % Scaling::kFolds * Scaling::kFoldedColumns));
    }
    Array<float, 4 * Scaling::kFolds> folded;
    QUILT_UNROLL
    for (int i = 0; i < 4 * Scaling::kFolds; ++i)
      folded[i] = std::bit_cast<float>(T::Shuffle(std::bit_cast<int>(mine), i / 4 * kBlocks + block + i % 4));
    return folded;
  }

  // Copies int4's usual scales. A lane takes eight columns of every other block.
  template <class BScales, class Reserve>
  QUILT_DEVICE static void CopyEights(const BScales& b, const Work& work, int first_k, Reserve reserve) {
    const int odd = T::LaneId() / 16;
    QUILT_NO_UNROLL
    for (int first = 0; first < Problem::kTileN; first += 128) {
      const int column = first + T::LaneId() % 16 * 8;
      Array<typename BScales::Eight, kBlocks / 2> eights;
      QUILT_UNROLL
      for (int i = 0; i < kBlocks / 2; ++i)
        eights[i] = b.LoadEight(b.At(Min(first_k + (2 * i + odd) * Scaling::kDepth, work.k + work.depth - 1)), column);
      Batch& batch = reserve();
      if (column >= Problem::kTileN) continue;
      QUILT_UNROLL
      for (int i = 0; i < kBlocks; ++i) {
        Vector<float, 4> scales;
        Chunk addends;
        QUILT_UNROLL
        for (int j = 0; j < 4; ++j) {
          scales[j] = b.Value(eights[i / 2][i % 2 * 4 + j]);
          addends[j] = b.Addends(eights[i / 2][i % 2 * 4 + j]);
        }
        const int block = i / 2 * 2 + odd;
        T::StoreLds(reinterpret_cast<Vector<float, 4>*>(&batch.by_column[block][column]) + i % 2, scales);
        T::StoreLds(reinterpret_cast<Chunk*>(&batch.addends[block][column]) + i % 2, addends);
      }
    }
  }
};

}  // namespace quilt::detail
