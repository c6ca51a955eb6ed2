// Device code keeps values in an Array, and a lane moves a Vector with one instruction.
#pragma once

#include <cstddef>
#include <cstdint>

namespace quilt::detail {

// Device code cannot index a std::array: libstdc++ checks the index by calling a host function, which clang refuses.
template <class Value, std::size_t kCount>
struct Array {
  using value_type = Value;  // NOLINT(readability-identifier-naming)
  Value elements[kCount];    // NOLINT(modernize-avoid-c-arrays)

  static constexpr std::size_t size() { return kCount; }
  constexpr Value& operator[](std::size_t index) { return elements[index]; }
  constexpr const Value& operator[](std::size_t index) const { return elements[index]; }
  constexpr Value* data() { return elements; }
  constexpr const Value* data() const { return elements; }
  constexpr Value* begin() { return elements; }
  constexpr const Value* begin() const { return elements; }
  constexpr Value* end() { return elements + kCount; }
  constexpr const Value* end() const { return elements + kCount; }
};

template <class Value>
struct Array<Value, 0> {
  struct {
  } nothing;
};

template <class Value, int kCount>
struct alignas(sizeof(Value) * kCount < 16 ? sizeof(Value) * kCount : 16) Vector : Array<Value, kCount> {};

// Packed holds elements of any type as they are in memory.
template <int kBytes>
using Packed = Vector<std::uint32_t, kBytes / 4>;

// A chunk is the widest access that every target has.
inline constexpr int kChunkBytes = 16;
using Chunk = Packed<kChunkBytes>;

// Returns the `index`-th run of kBytes bytes.
template <int kBytes, int kWords>
constexpr Packed<kBytes> Piece(const Vector<std::uint32_t, kWords>& whole, int index) {
  Packed<kBytes> piece{};
  for (int i = 0; i < kBytes / 4; ++i) piece[i] = whole[index * (kBytes / 4) + i];
  return piece;
}

}  // namespace quilt::detail
