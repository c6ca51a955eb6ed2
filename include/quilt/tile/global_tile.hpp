// One operand's part of a tile in global memory, and loads that never leave it.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "quilt/core/attributes.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/problem/footprint.hpp"
#include "quilt/problem/work.hpp"

namespace quilt::detail {

// Whether every line of a matrix may be accessed kBytes at a time.
template <class T, int kBytes>
QUILT_DEVICE bool IsAligned(const void* data, std::int64_t stride_bytes) {
  return T::kUnalignedAccess || (reinterpret_cast<std::uintptr_t>(data) | stride_bytes) % kBytes == 0;
}

// The "rows" of B are its columns, so that one piece of code serves both operands.
template <class Problem, Operand kOperand>
struct GlobalTile {
  using T = typename Problem::Target;
  static constexpr bool kIsA = kOperand == kA;
  static constexpr DataType kType = kIsA ? Problem::kAType : Problem::kBType;
  static constexpr int kSize = SizeOf(kType);
  static constexpr int kChunkElements = kChunkBytes / kSize;
  static constexpr int kRows = kIsA ? Problem::kTileM : Problem::kTileN;
  static constexpr bool kPadded = kIsA ? Problem::kOptions.pad_m : Problem::kOptions.pad_n;

  const std::byte* data;
  std::int64_t stride_bytes;
  int first_row;
  int rows;
  int end_k;

  QUILT_DEVICE GlobalTile(const Group& group, const Work& work)
      : data(static_cast<const std::byte*>(kIsA ? group.a_ptr : group.b_ptr)),
        stride_bytes((kIsA ? group.stride_A : group.stride_B) * kSize),
        first_row(kIsA ? work.row : work.column),
        rows(kIsA ? work.rows : work.columns),
        end_k(work.k + work.depth) {}

  // Rows past the tile's last repeat it; their results are never stored.
  QUILT_DEVICE int Clamp(int row) const { return first_row + Min(row, rows - 1); }

  QUILT_DEVICE static Chunk LoadWhole(const std::byte* from) { return T::LoadGlobal(reinterpret_cast<const Chunk*>(from)); }

  // The first `count` elements, then zeros.
  QUILT_DEVICE static Chunk LoadPart(const std::byte* from, int count, bool aligned) {
    if (aligned && count >= kChunkElements) return LoadWhole(from);
    Chunk chunk{};
    if (count <= 0) return chunk;
    using Bits = std::conditional_t<kSize == 1, std::uint8_t, std::uint16_t>;
    QUILT_UNROLL
    for (int i = 0; i < kChunkElements; ++i) {
      const std::uint32_t bits = i < count ? T::LoadGlobal(reinterpret_cast<const Bits*>(from) + i) : 0;
      chunk[i * kSize / 4] |= bits << i * kSize % 4 * 8;
    }
    return chunk;
  }
};

}  // namespace quilt::detail
