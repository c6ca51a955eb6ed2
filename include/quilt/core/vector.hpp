// The values that one lane moves with one instruction.
#pragma once

#include <array>
#include <cstdint>

namespace quilt::detail {

template <class Value, int kCount>
struct alignas(sizeof(Value) * kCount < 16 ? sizeof(Value) * kCount : 16) Vector : std::array<Value, kCount> {};

// Elements of any type, packed as they are in memory.
template <int kBytes>
using Packed = Vector<std::uint32_t, kBytes / 4>;

// The widest access of every target.
inline constexpr int kChunkBytes = 16;
using Chunk = Packed<kChunkBytes>;

// The `index`-th run of kBytes bytes.
template <int kBytes, int kWords>
constexpr Packed<kBytes> Piece(const Vector<std::uint32_t, kWords>& whole, int index) {
  Packed<kBytes> piece{};
  for (int i = 0; i < kBytes / 4; ++i) piece[i] = whole[index * (kBytes / 4) + i];
  return piece;
}

}  // namespace quilt::detail
