// A lane holds a RowRun, eight neighbours in a row, in fused epilogues, and in the small kernels around a GEMM.
#pragma once

#include "quilt/target/defaults.hpp"
#include "quilt/tile/global_tile.hpp"

namespace quilt::detail {

inline constexpr int kRunLength = 8;
using Floats = Array<float, kRunLength>;

template <class T, class Element>
struct RowRun {
  static constexpr int kSize = sizeof(Element);
  static constexpr int kPieceBytes = Min(kRunLength * kSize, kChunkBytes);
  using Words = Packed<kRunLength * kSize>;
  using Part = Packed<kPieceBytes>;

  // load(byte) gives the piece that starts at this byte of the run.
  template <class Load>
  QUILT_DEVICE static Words Join(Load load) {
    Array<Part, sizeof(Words) / kPieceBytes> parts;
    QUILT_UNROLL
    for (unsigned i = 0; i < parts.size(); ++i) parts[i] = load(i * kPieceBytes);
    return std::bit_cast<Words>(parts);
  }

  // These two take any alignment, and only the first `count` elements, which may be none. Zeros follow them.
  QUILT_DEVICE static Words Load(const Element* from, int count) {
    if (count >= kRunLength && IsAligned<T, kPieceBytes>(from, 0)) [[likely]]
      return Join([&](int byte)
                      QUILT_LAMBDA { return T::LoadGlobal(reinterpret_cast<const Part*>(from + byte / kSize)); });
    Words words{};
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) {
      if (i < count)
        words[i * kSize / 4] |= std::uint32_t{T::LoadGlobal(reinterpret_cast<const Bits*>(from) + i)} << Shift(i);
    }
    return words;
  }

  template <bool kAdd = false>
  QUILT_DEVICE static void Store(Element* to, int count, const Words& words) {
    if (!kAdd && count >= kRunLength && IsAligned<T, kPieceBytes>(to, 0)) [[likely]] {
      QUILT_UNROLL
      for (unsigned i = 0; i < sizeof(Words) / kPieceBytes; ++i)
        T::StoreGlobal(reinterpret_cast<Part*>(to) + i, Piece<kPieceBytes>(words, i));
      return;
    }
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) {
      if (i >= count) continue;
      if constexpr (kAdd) {
        T::AtomicAdd(to + i, At(words, i));
      } else {
        T::StoreGlobal(to + i, At(words, i));
      }
    }
  }

  QUILT_DEVICE static float Widen(Element element) {
    if constexpr (std::is_same_v<Element, Fp16>) return T::Widen(element);
    return std::bit_cast<float>(std::uint32_t{std::bit_cast<Bits>(element)} << (32 - 8 * kSize));
  }

  QUILT_DEVICE static Floats Widen(const Words& words) {
    Floats values;
    QUILT_UNROLL
    for (int i = 0; i < kRunLength; ++i) values[i] = Widen(At(words, i));
    return values;
  }

  QUILT_DEVICE static Words Round(const Floats& values) {
    Words words;
    QUILT_UNROLL
    for (int i = 0; i < 2 * kSize; ++i) {
      if constexpr (kSize == 4) {
        words[i] = std::bit_cast<std::uint32_t>(values[i]);
      } else if constexpr (kSize == 2) {
        words[i] = T::template Narrow<Element>(values[2 * i], values[2 * i + 1]);
      } else {
        words[i] = T::template PermuteBytes<0, 1, 4, 5>(TwoBytes(values[4 * i], values[4 * i + 1]),
                                                        TwoBytes(values[4 * i + 2], values[4 * i + 3]));
      }
    }
    return words;
  }

 private:
  using Bits = RawBits<Element, std::uint32_t>;

  static constexpr int Shift(int index) { return index * kSize % 4 * 8; }
  QUILT_DEVICE static Element At(const Words& words, int index) {
    return std::bit_cast<Element>(static_cast<Bits>(words[index * kSize / 4] >> Shift(index)));
  }

  QUILT_DEVICE static std::uint32_t TwoBytes(float low, float high) {
    QUILT_ORDERED_MATH
    if constexpr (std::is_same_v<Element, std::int8_t>) {
      constexpr float kRounder = 0x1.8p23F;  // a sum with this has the nearest integer in its low bits
      return T::template PermuteBytes<0, 4, 0, 4>(std::bit_cast<std::uint32_t>(low + kRounder),
                                                  std::bit_cast<std::uint32_t>(high + kRounder));
    } else if constexpr (T::kHasFp8 && IsFnuz(kDataTypeOf<Element>) == T::kFnuz) {
      return T::template NarrowToBytes<Element>(low, high);
    } else {
      return Element(low).bits | std::uint32_t{Element(high).bits} << 8;
    }
  }
};

}  // namespace quilt::detail
