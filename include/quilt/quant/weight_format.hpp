// The weight formats in formats/ share this. kernel/concepts.hpp says what a format must have.
#pragma once

#include "quilt/core/core.hpp"

namespace quilt::detail {

// An element type such as Int4 stands for its format, whose file specializes this.
template <class Element>
struct WeightFormatFor : std::type_identity<Element> {};
template <class Element>
using WeightFormatOf = typename WeightFormatFor<Element>::type;

template <class Half>
constexpr std::uint32_t PairOf(float low, float high) {
  return Half(low).bits | std::uint32_t{Half(high).bits} << 16;
}

// Any sixteen values can be decoded by looking up their bytes. A format may bring a faster Decoder for 16 bits.
template <class T, class Format, DataType kTo>
struct TableDecoder {
  static constexpr std::uint32_t kPlainAddends = 0;

  // Returns word `index` of the values that the codes in `low` and `high` decode to.
  QUILT_DEVICE static std::uint32_t Word(std::uint32_t low, std::uint32_t high, unsigned index,
                                         std::uint32_t /*addends*/) {
    if constexpr (SizeOf(kTo) == 1) return LookUp<0>(T::PickBytes(low, high, index * 0x22 + 0x10));
    const std::uint32_t codes = low >> 8 * index;
    return T::template PermuteBytes<0, 4, 1, 5>(LookUp<0>(codes), LookUp<1>(codes));
  }
  // Returns one byte of the value of each of the four codes from `first`.
  static constexpr std::uint32_t Bytes(unsigned first, int byte) {
    std::uint32_t bytes = 0;
    for (unsigned i = 0; i < 4; ++i)
      bytes |= (EncodeFloat(FormatOf(kTo), Format::Value(first + i)) >> 8 * byte & 0xFF) << 8 * i;
    return bytes;
  }

 private:
  template <int kByte>
  QUILT_DEVICE static std::uint32_t LookUp(std::uint32_t codes) {
    constexpr Array<std::uint32_t, 4> kTable = {Bytes(0, kByte), Bytes(4, kByte), Bytes(8, kByte), Bytes(12, kByte)};
    const std::uint32_t lower = T::PickBytes(kTable[0], kTable[1], codes & 0x7777);
    const std::uint32_t upper = T::PickBytes(kTable[2], kTable[3], codes & 0x7777);
    return T::PickBytes(lower, upper, (codes >> 1 & 0x4444) | 0x3210);
  }
};

}  // namespace quilt::detail
