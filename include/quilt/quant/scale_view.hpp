// Reads one operand's scales from global memory.
#pragma once

#include "quilt/problem/tile_lines.hpp"

namespace quilt::detail {

// The view covers one tile's rows of A (kAq) or columns of B (kBq).
template <class Problem, ScaleBlock kBlock, Operand kOperand>
class ScaleView {
  using T = typename Problem::Target;
  // Gates and ups never share a scale.
  static constexpr bool kTwo = kOperand == kBq && Problem::kOptions.gated && kBlock.rows == ScaleBlock::kWhole;
  static constexpr int kLinesPerScale = kTwo ? 1 : kBlock.rows;

 public:
  using Scale = ElementOf<kBlock.type>;
  static constexpr int kLoads = 1;
  static constexpr int kBlockDepth = kBlock.k;

  QUILT_DEVICE ScaleView(const Group& group, const Work& work) : lines_(group, work) {
    const auto stride =
        static_cast<std::uint32_t>((kOperand == kAq ? group.stride_AQ : group.stride_BQ) * sizeof(Scale));
    const bool along_k =
        ScalesRunAlongK({kBlock.rows, kBlock.k}, kOperand == kAq ? group.layout_AQ : group.layout_BQ, kOperand);
    row_bytes_ = along_k ? stride : sizeof(Scale);
    k_bytes_ = along_k ? sizeof(Scale) : stride;
    data_ = static_cast<const std::byte*>(kOperand == kAq ? group.aq_ptr : group.bq_ptr) +
            Offset<kLinesPerScale>(lines_.base, row_bytes_);
  }

  // Returns where the scales for element `k` start.
  QUILT_DEVICE const std::byte* At(int k) const { return T::Opaque(data_ + Offset<kBlock.k>(k, k_bytes_)); }

  template <class Loaded = Scale>
  QUILT_DEVICE Loaded Load(const std::byte* at, int row) const {
    return LoadLine<Loaded>(at, LineOf(row));
  }

  // These two split Load, because LineOf reads memory if rows are gathered.
  QUILT_DEVICE int LineOf(int row) const { return lines_(row); }
  template <class Loaded = Scale>
  QUILT_DEVICE Loaded LoadLine(const std::byte* at, int line) const {
    return T::LoadGlobal(Address<Loaded>(at, line));
  }
  template <class Loaded>
  QUILT_DEVICE const Loaded* Address(const std::byte* at, int line) const {
    return reinterpret_cast<const Loaded*>(at + Offset<kLinesPerScale>(line, row_bytes_));
  }
  QUILT_DEVICE static float Value(Scale scale) { return static_cast<float>(scale); }

  // These describe the tile's scales to a Window.
  QUILT_DEVICE const std::byte* Corner() const { return data_; }
  QUILT_DEVICE int Lines() const { return lines_.span; }
  QUILT_DEVICE std::int64_t OffsetOf(int line, int k) const {
    return static_cast<std::int64_t>(Offset<kLinesPerScale>(line, row_bytes_) + Offset<kBlock.k>(k, k_bytes_));
  }

  // Returns whether a row's scales can be read kBytes at a time, from element `k` of `depth` on.
  template <int kBytes>
  QUILT_DEVICE bool HasRunsOf(int k, int depth) const {
    const auto bytes = [](int elements) { return CeilDiv(elements, kBlock.k) * sizeof(Scale); };
    return k_bytes_ == sizeof(Scale) &&
           (reinterpret_cast<std::uintptr_t>(data_) | row_bytes_ | bytes(k) | bytes(depth)) % kBytes == 0;
  }
  // Returns whether scales run along K, and the tile's first starts an aligned chunk.
  QUILT_DEVICE bool StartsOnChunk() const {
    return k_bytes_ == sizeof(Scale) && reinterpret_cast<std::uintptr_t>(data_) % kChunkBytes == 0;
  }

 private:
  // Strides are limited to 32 bits, so this is one multiplication.
  template <int kShared>
  QUILT_DEVICE static std::uint64_t Offset(std::uint32_t index, std::uint32_t bytes) {
    return kShared == 0 || kShared == ScaleBlock::kWhole ? 0 : std::uint64_t{index / Max(kShared, 1)} * bytes;
  }

  const std::byte* data_;
  TileLines<Problem, kOperand == kAq, Max(kBlock.rows, 1)> lines_;
  std::uint32_t row_bytes_;
  std::uint32_t k_bytes_;
};

}  // namespace quilt::detail
