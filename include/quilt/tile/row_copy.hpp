// Copies an operand whose K is contiguous from global memory, through registers, into LDS.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/problem/packed_formats.hpp"
#include "quilt/tile/global_tile.hpp"
#include "quilt/tile/lds_tile.hpp"

namespace quilt::detail {

// Neighbouring threads take neighbouring chunks of a row.
template <class Wave, Operand kOperand>
class RowCopy {
 protected:
  using Problem = typename Wave::Problem;
  using T = typename Problem::Target;
  using Global = GlobalTile<Problem, kOperand>;
  static constexpr unsigned kChunks = Problem::kTileK / Global::kChunkElements;
  static constexpr int kPitch = Wave::kThreads / kChunks;
  static constexpr int kPasses = CeilDiv(Global::kRows, kPitch);

 public:
  using Tile = LdsTile<T, Wave::kLdsType, Global::kRows, Problem::kTileK>;
  using Registers = std::array<Chunk, kPasses>;
  static constexpr int kLoads = kPasses;

  QUILT_DEVICE RowCopy(const Group& group, const Work& work, const Wave& /*wave*/, int lane_bytes = K() * Global::kSize)
      : global_(group, work) {
    QUILT_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      lines_[pass] = T::Opaque(global_.data + global_.Clamp(Row() + pass * kPitch) * global_.stride_bytes + lane_bytes);
    }
  }

  QUILT_DEVICE bool HasWholeChunks() const { return IsAligned<T, kChunkBytes>(global_.data, global_.stride_bytes); }

  // Unless kCareful, there are whole chunks and the step lies within K.
  template <bool kCareful>
  QUILT_DEVICE Registers Load(int k) const {
    constexpr bool kRagged = kCareful && Problem::kOptions.pad_k;
    const int left = kRagged ? Min(global_.end_k - k, Problem::kTileK) : Problem::kTileK;
    return Global::template Load<kPasses>(
        !kCareful || (HasWholeChunks() && left % Global::kChunkElements == 0),
        [&](int pass) QUILT_LAMBDA { return Line(pass) + static_cast<std::uint32_t>(k) * Global::kSize; },
        [&](int /*pass*/) QUILT_LAMBDA { return kRagged ? left - K() : Global::kChunkElements; });
  }

  QUILT_DEVICE static void Write(const Registers& registers, Tile& tile) {
    QUILT_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (Global::kRows % kPitch != 0 && Row() + pass * kPitch >= Global::kRows) continue;
      tile.template Write<Global::kType>(pass * kPitch / 8 * 8, Row() + pass * kPitch % 8, K(), registers[pass]);
    }
  }

 protected:
  QUILT_DEVICE static int Row() { return static_cast<int>(T::ThreadId() / kChunks); }
  QUILT_DEVICE static int K() { return static_cast<int>(T::ThreadId() % kChunks) * Global::kChunkElements; }

  QUILT_DEVICE const std::byte* Line(int pass) const { return lines_[pass]; }

 private:
  Global global_;
  std::array<const std::byte*, kPasses> lines_;
};

// The same for a 2:4 sparse A. A chunk of eight elements travels as its four kept values and their places. It stays
// so in LDS if the target has sparse instructions, and is expanded otherwise.
template <class Wave>
class SparseCopy : public RowCopy<Wave, kA> {
  using Base = RowCopy<Wave, kA>;
  using T = typename Base::T;

 public:
  using typename Base::Registers;
  using typename Base::Tile;

  QUILT_DEVICE SparseCopy(const Group& group, const Work& work, const Wave& wave) : Base(group, work, wave, 0) {}

  // The format pads K with zeros, so no step is ragged.
  template <bool kCareful>
  QUILT_DEVICE Registers Load(int k) const {
    Registers registers;
    QUILT_UNROLL
    for (int pass = 0; pass < Base::kPasses; ++pass) {
      const std::byte* const line = this->Line(pass);
      const auto kept =
          T::LoadGlobal(reinterpret_cast<const Packed<8>*>(line + SparseFormat::ValuesOffset(k + Base::K())));
      const auto places =
          T::LoadGlobal(reinterpret_cast<const std::uint8_t*>(line + SparseFormat::PlacesOffset(k + Base::K())));
      registers[pass] = {{kept[0], kept[1], places, 0}};
    }
    return registers;
  }

  QUILT_DEVICE static void Write(Registers registers, Tile& tile) {
    if constexpr (!T::kHasSparse) {
      QUILT_UNROLL
      for (int pass = 0; pass < Base::kPasses; ++pass) {
        const Chunk& chunk = registers[pass];
        registers[pass] = std::bit_cast<Chunk>(
            std::array<std::uint64_t, 2>{Expand(chunk[0], chunk[2]), Expand(chunk[1], chunk[2] >> 4)});
      }
    }
    Base::Write(registers, tile);
  }

 private:
  QUILT_DEVICE static std::uint64_t Expand(std::uint32_t pair, std::uint32_t places) {
    return std::uint64_t{pair & 0xFFFF} << 16 * (places & 3) | std::uint64_t{pair >> 16} << 16 * (places >> 2 & 3);
  }
};

}  // namespace quilt::detail
