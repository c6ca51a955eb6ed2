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
// The pattern repeats every eight rows. kRowBytes is 32, 64 or a multiple of 128.
template <int kRowBytes>
constexpr int Swizzle(int row, int byte) {
  constexpr unsigned kChunks = Min(kRowBytes / kChunkBytes, 8);
  return row * kRowBytes + (byte ^ static_cast<int>(static_cast<unsigned>(row) / (8 / kChunks) % kChunks) * kChunkBytes);
}

template <class T, DataType kType, int kRows, int kDepth>
struct LdsTile {
  static constexpr int kRowBytes = kDepth * SizeOf(kType);
  alignas(128) std::array<std::byte, std::size_t{kRows} * kRowBytes> bytes;

  // Row `base + row`. Keeping apart `base`, a multiple of 8, leaves the compiler a constant offset.
  template <class Value>
  QUILT_DEVICE Value* At(int base, int row, int byte) {
    return reinterpret_cast<Value*>(bytes.data() + base * kRowBytes + Swizzle<kRowBytes>(row, byte));
  }

  // Stores consecutive elements of type kFrom from element `k` of a row on.
  template <DataType kFrom, int kWords>
  QUILT_DEVICE void Write(int base, int row, int k, const Vector<std::uint32_t, kWords>& elements) {
    const auto decoded = Decode<T, kFrom, kType>(elements);
    constexpr int kBytes = sizeof(decoded);
    constexpr int kPiece = Min(kBytes, kChunkBytes);
    QUILT_UNROLL
    for (int i = 0; i < kBytes / kPiece; ++i) {
      T::StoreLds(At<Packed<kPiece>>(base, row, k * SizeOf(kType) + i * kPiece), Piece<kPiece>(decoded, i));
    }
  }
};

}  // namespace quilt::detail
