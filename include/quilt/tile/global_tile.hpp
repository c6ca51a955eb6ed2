// GlobalTile is one operand's part of a tile in global memory. Its loads never leave the operand.
#pragma once

#include "quilt/problem/tile_lines.hpp"

namespace quilt::detail {

// Returns whether every line of a matrix may be accessed kBytes at a time.
template <class T, int kBytes>
QUILT_DEVICE bool IsAligned(const void* data, std::int64_t stride_bytes) {
  return T::kUnalignedAccess || (reinterpret_cast<std::uintptr_t>(data) | stride_bytes) % kBytes == 0;
}

// A Step has `depth` elements from `k`. Zeros follow them.
struct Step {
  int k;
  int depth;
};

// The "rows" of B are its columns, so that one piece of code serves both operands.
template <class Problem, Operand kOperand>
struct GlobalTile {
  using T = typename Problem::Target;
  static constexpr bool kIsA = kOperand == kA;
  static constexpr DataType kType = kIsA ? Problem::kAType : Problem::kBType;
  static constexpr int kSize = SizeOf(kType);
  static constexpr int kChunkElements = 8 * kChunkBytes / BitsOf(kType);
  static constexpr int kRows = kIsA ? Problem::kTileM : Problem::kTileN;
  static constexpr bool kPadded = kIsA ? Problem::kOptions.pad_m : Problem::kOptions.pad_n;

  const std::byte* data;
  std::int64_t stride_bytes;
  TileLines<Problem, kIsA> rows;
  int end_k;
  int skipped;  // the first elements along K, which the operand lacks

  QUILT_DEVICE GlobalTile(const Group& group, const Work& work)
      : data(static_cast<const std::byte*>(kIsA ? group.a_ptr : group.b_ptr)),
        stride_bytes((kIsA ? group.stride_A : group.stride_B) * kSize),
        rows(group, work),
        end_k(work.k + work.depth),
        skipped(kIsA || IsFourBit(kType) ? 0 : static_cast<int>(group.skip_K)) {}

  // Maps a row of the tile to the operand's.
  QUILT_DEVICE int Clamp(int row) const {
    return rows.base + (kPadded || kMapsLines<Problem, kIsA> ? rows(row) : Min(row, kRows - 1));
  }

  QUILT_DEVICE bool Has(const Step& step) const { return step.k <= end_k - step.depth; }

  // Loads the first `count` elements, which may be none, from any address. The rest, and the first `absent`, are zeros.
  QUILT_DEVICE static Chunk LoadCarefully(const std::byte* address, int count, int absent = 0) {
    if (count >= kChunkElements && absent <= 0 && IsAligned<T, kChunkBytes>(address, 0))
      return T::LoadGlobal(reinterpret_cast<const Chunk*>(address));
    // Shifting words in keeps this loop rolled, and so its demand for registers low.
    using Bits = std::conditional_t<kSize == 1, std::uint8_t, std::uint16_t>;
    Chunk chunk{};
    QUILT_NO_UNROLL
    for (int first = 0; first < kChunkBytes / kSize; first += 4 / kSize) {
      std::uint32_t word = 0;
      QUILT_UNROLL
      for (int j = 0; j < 4 / kSize; ++j) {
        const Bits* const element = reinterpret_cast<const Bits*>(address) + first + j;
        const int left = count - (first + j) * (IsFourBit(kType) ? 2 : 1);
        const std::uint32_t mask = IsFourBit(kType) && left == 1 ? 0xF : 0xFFFF;
        if (left > 0 && first + j >= absent) word |= (T::LoadGlobal(element) & mask) << 8 * kSize * j;
      }
      chunk = {{chunk[1], chunk[2], chunk[3], word}};
    }
    return chunk;
  }
};

}  // namespace quilt::detail
