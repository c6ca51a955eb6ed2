// Copies an operand whose M or N is contiguous into LDS, so that it can be read along K.
#pragma once

#include "quilt/tile/global_tile.hpp"
#include "quilt/tile/lds_tile.hpp"
#include "quilt/tile/transpose.hpp"

namespace quilt::detail {

// A thread takes patches of one chunk of rows by kDepth elements of K. Neighbouring threads take neighbouring
// patches along K, so that their writes spread over the banks. If the target transposes as it reads LDS, a patch is
// a single chunk that stays as it is, and neighbours lie along the rows.
template <class Wave, Operand kOperand>
class TransposingCopy {
  using Problem = typename Wave::Problem;
  using T = typename Problem::Target;
  using Global = GlobalTile<Problem, kOperand>;
  static constexpr bool kAsItIs = T::kReadsTransposed;
  static constexpr bool kGated = kMapsLines<Problem, kOperand == kA>;
  static constexpr int kSpan = Global::kChunkElements;
  static constexpr unsigned kPatchesAcross = Global::kRows / kSpan;
  static constexpr unsigned kChunksEach = kPatchesAcross * Problem::kTileK / Wave::kThreads;
  static constexpr int kDepth = kAsItIs ? 1 : Max(4 / Global::kSize, Min<int>(kSpan, std::bit_floor(kChunksEach)));
  static constexpr unsigned kPatchesDeep = Problem::kTileK / kDepth;
  static constexpr int kPatches = kPatchesAcross * kPatchesDeep;
  static constexpr int kPasses = CeilDiv(kPatches, Wave::kThreads);

 public:
  using Tile = typename Wave::template Tile<kOperand>;
  using Staged = Array<WordMatrix<kDepth, kChunkBytes / 4>, kPasses>;
  using First = Staged;
  static constexpr int kLoads = kPasses * kDepth;
  static constexpr bool kDirect = false;
  static constexpr bool kBuffered = false;

  QUILT_DEVICE TransposingCopy(const Group& group, const Work& work, const Wave& wave)
      : global_(group, work), thread_(wave.thread) {}

  QUILT_DEVICE bool CanStream() const {
    return IsAligned<T, kChunkBytes>(Corner(), global_.stride_bytes) && global_.rows.ComeInRunsOf(kSpan);
  }

  QUILT_DEVICE Staged Load(const Step& step) const {
    Staged patches{};
    QUILT_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const int k = K(i / kDepth) + i % kDepth;
      if (step.depth != Problem::kTileK && k >= step.depth) continue;
      patches[i / kDepth][i % kDepth] =
          T::LoadGlobal(reinterpret_cast<const Chunk*>(Address(SourceRow(i / kDepth, kSpan), step.k + k)));
    }
    return patches;
  }

  QUILT_DEVICE void Write(const Staged& patches, Tile& tile) const {
    QUILT_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) Put(pass, patches[pass], tile);
  }

  QUILT_DEVICE void CopyCarefully(int first_k, Tile& tile) const {
    QUILT_NO_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      typename Staged::value_type patch;
      QUILT_UNROLL
      for (int i = 0; i < kDepth; ++i) {
        const int k = first_k + K(pass) + i;
        const int row = SourceRow(pass, 1);
        patch[i] = Global::LoadCarefully(Address(row, k), k < global_.end_k ? Rows() - row : 0);
      }
      Put(pass, patch, tile);
    }
  }

 private:
  QUILT_DEVICE void Put(int pass, const typename Staged::value_type& patch, Tile& tile) const {
    if (kPatches % Wave::kThreads != 0 && Patch(pass) >= kPatches) return;
    if constexpr (kAsItIs) {
      tile.template Write<Global::kType>(Row(pass), K(pass), Chunk{patch[0]});
    } else {
      const auto rows = Transpose<T, Global::kSize>(patch);
      QUILT_UNROLL
      for (int i = 0; i < kSpan; ++i)
        tile.template Write<Global::kType>(Row(pass), Tile::OffsetOf(i, K(pass)),
                                           Packed<kDepth * Global::kSize>{rows[i]});
    }
  }

  // A `run` that is past the tile's last row repeats the last; its results are never stored.
  QUILT_DEVICE int SourceRow(int pass, int run) const {
    return Global::kPadded || kGated ? global_.rows(Row(pass), run) : Min(Row(pass), Global::kRows - run);
  }
  QUILT_DEVICE const std::byte* Address(int row, int k) const {
    return Corner() + k * global_.stride_bytes + row * Global::kSize;
  }
  QUILT_DEVICE const std::byte* Corner() const {
    return global_.data + std::int64_t{global_.rows.base} * Global::kSize;
  }
  QUILT_DEVICE int Rows() const { return Global::kPadded || kGated ? global_.rows.span : Global::kRows; }
  QUILT_DEVICE int Patch(int pass) const { return thread_ + pass * Wave::kThreads; }
  QUILT_DEVICE int Row(int pass) const {
    return static_cast<int>(kAsItIs ? Patch(pass) % kPatchesAcross : Patch(pass) / kPatchesDeep) * kSpan;
  }
  QUILT_DEVICE int K(int pass) const {
    return static_cast<int>((kAsItIs ? Patch(pass) / kPatchesAcross : Patch(pass)) % kPatchesDeep) * kDepth;
  }

  Global global_;
  int thread_;
};

}  // namespace quilt::detail
