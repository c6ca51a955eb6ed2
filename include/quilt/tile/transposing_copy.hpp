// Copies an operand whose M or N is contiguous into LDS, transposing it in registers on the way.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/tile/global_tile.hpp"
#include "quilt/tile/lds_tile.hpp"
#include "quilt/tile/transpose.hpp"

namespace quilt::detail {

// A thread takes patches of one chunk of rows by kDepth elements of K. Neighbouring threads take neighbouring
// patches along K, so that their writes spread over the banks.
template <class Wave, Operand kOperand>
class TransposingCopy {
  using Problem = typename Wave::Problem;
  using T = typename Problem::Target;
  using Global = GlobalTile<Problem, kOperand>;
  static constexpr int kSpan = Global::kChunkElements;
  static constexpr unsigned kChunksEach = Global::kRows / kSpan * Problem::kTileK / Wave::kThreads;
  static constexpr int kDepth = Max(4 / Global::kSize, Min<int>(kSpan, std::bit_floor(kChunksEach)));
  static constexpr unsigned kPatchesDeep = Problem::kTileK / kDepth;
  static constexpr int kPatches = Global::kRows / kSpan * kPatchesDeep;
  static constexpr int kPasses = CeilDiv(kPatches, Wave::kThreads);

 public:
  using Tile = LdsTile<T, Wave::kLdsType, Global::kRows, Problem::kTileK>;
  using Registers = std::array<RegisterMatrix<kDepth, kChunkBytes / 4>, kPasses>;
  static constexpr int kLoads = kPasses * kDepth;

  QUILT_DEVICE TransposingCopy(const Group& group, const Work& work, const Wave& /*wave*/) : global_(group, work) {}

  QUILT_DEVICE bool HasWholeChunks() const {
    return IsAligned<T, kChunkBytes>(Corner(), global_.stride_bytes) && Rows() % kSpan == 0;
  }

  // Chunks past the tile's last row repeat the last; their results are never stored.
  template <bool kCareful>
  QUILT_DEVICE Registers Load(int first_k) const {
    const auto k = [&](int i) QUILT_LAMBDA { return first_k + K(i / kDepth) + i % kDepth; };
    const auto row = [&](int i) QUILT_LAMBDA { return Min(Row(i / kDepth), (Rows() - 1) / kSpan * kSpan); };
    return std::bit_cast<Registers>(Global::template Load<kLoads>(
        !kCareful || HasWholeChunks(),
        [&](int i) QUILT_LAMBDA { return Corner() + k(i) * global_.stride_bytes + row(i) * Global::kSize; },
        [&](int i) QUILT_LAMBDA {
          if constexpr (!kCareful) return kSpan;
          return k(i) < global_.end_k ? Rows() - row(i) : 0;
        }));
  }

  QUILT_DEVICE static void Write(const Registers& registers, Tile& tile) {
    QUILT_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (Idle(pass)) continue;
      const auto rows = TransposeInRegisters<T, Global::kSize>(registers[pass]);
      QUILT_UNROLL
      for (int i = 0; i < kSpan; ++i) {
        tile.template Write<Global::kType>(Row(pass), i, K(pass), Packed<kDepth * Global::kSize>{rows[i]});
      }
    }
  }

 private:
  QUILT_DEVICE const std::byte* Corner() const {
    return global_.data + std::int64_t{global_.first_row} * Global::kSize;
  }
  QUILT_DEVICE int Rows() const { return Global::kPadded ? global_.rows : Global::kRows; }
  QUILT_DEVICE static int Patch(int pass) { return T::ThreadId() + pass * Wave::kThreads; }
  QUILT_DEVICE static bool Idle(int pass) { return kPatches % Wave::kThreads != 0 && Patch(pass) >= kPatches; }
  QUILT_DEVICE static int Row(int pass) { return static_cast<int>(Patch(pass) / kPatchesDeep) * kSpan; }
  QUILT_DEVICE static int K(int pass) { return static_cast<int>(Patch(pass) % kPatchesDeep) * kDepth; }

  Global global_;
};

}  // namespace quilt::detail
