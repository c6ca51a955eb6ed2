// One operand's tile in LDS, with K contiguous.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "quilt/core/attributes.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/shape.hpp"
#include "quilt/core/vector.hpp"
#include "quilt/tile/decode.hpp"

namespace quilt::detail {

// The offset of a byte among rows whose chunks are permuted, so that eight rows of one column cover all banks.
// The pattern repeats every eight rows. kRowBytes is a power of two from 32.
template <int kRowBytes>
constexpr int Swizzle(int row, int byte) {
  constexpr unsigned kChunks = Min(kRowBytes / kChunkBytes, 8);
  return row * kRowBytes +
         (byte ^ static_cast<int>(static_cast<unsigned>(row) / (8 / kChunks) % kChunks) * kChunkBytes);
}

template <class T, DataType kType, int kRows, int kDepth>
struct LdsTile {
  static constexpr int kRowBytes = kDepth * SizeOf(kType);
  alignas(128) std::array<std::byte, std::size_t{kRows} * kRowBytes> bytes;

  // Stores consecutive elements of type kFrom in row `base + row`, from element `k` on. Keeping apart `base`, a
  // multiple of 8, leaves the compiler a constant offset.
  template <DataType kFrom, int kWords>
  QUILT_DEVICE void Write(int base, int row, int k, const Vector<std::uint32_t, kWords>& elements) {
    const auto decoded = Decode<T, kFrom, kType>(elements);
    constexpr int kBytes = sizeof(decoded);
    constexpr int kPiece = Min(kBytes, kChunkBytes);
    QUILT_UNROLL
    for (int i = 0; i < kBytes / kPiece; ++i) {
      std::byte* const to = bytes.data() + base * kRowBytes + Swizzle<kRowBytes>(row, k * SizeOf(kType) + i * kPiece);
      T::StoreLds(reinterpret_cast<Packed<kPiece>*>(to), Piece<kPiece>(decoded, i));
    }
  }
};

}  // namespace quilt::detail
