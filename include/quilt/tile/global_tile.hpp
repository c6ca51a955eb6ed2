// One operand's part of a tile in global memory, and loads that never leave it.
#pragma once

#include <array>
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
  QUILT_DEVICE int Clamp(int row) const { return first_row + Min(row, (kPadded ? rows : kRows) - 1); }

  // Loads chunk i from address(i): its first count(i) elements, which may be none, and then zeros.
  // `whole` promises that chunks are aligned and that none is partly filled.
  template <int kCount, class Address, class Count>
  QUILT_DEVICE static std::array<Chunk, kCount> Load(bool whole, Address address, Count count) {
    std::array<Chunk, kCount> chunks{};
    if (whole) {
      QUILT_UNROLL
      for (int i = 0; i < kCount; ++i) {
        if (count(i) > 0) chunks[i] = T::LoadGlobal(reinterpret_cast<const Chunk*>(address(i)));
      }
      return chunks;
    }
    // Element by element. Shifting words in keeps this loop rolled, and so its demand for registers low.
    using Bits = std::conditional_t<kSize == 1, std::uint8_t, std::uint16_t>;
    QUILT_NO_UNROLL
    for (int first = 0; first < kChunkElements; first += 4 / kSize) {
      QUILT_UNROLL
      for (int i = 0; i < kCount; ++i) {
        std::uint32_t word = 0;
        QUILT_UNROLL
        for (int j = 0; j < 4 / kSize; ++j) {
          const Bits* const element = reinterpret_cast<const Bits*>(address(i)) + first + j;
          if (first + j < count(i)) word |= std::uint32_t{T::LoadGlobal(element)} << 8 * kSize * j;
        }
        chunks[i] = {{chunks[i][1], chunks[i][2], chunks[i][3], word}};
      }
    }
    return chunks;
  }
};

}  // namespace quilt::detail
