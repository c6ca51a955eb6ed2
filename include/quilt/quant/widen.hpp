// Widens 8-bit values to 16 bits in registers. Nothing is rounded.
#pragma once

#include "quilt/quant/formats/int8.hpp"
#include "quilt/quant/formats/mxfp8.hpp"

namespace quilt::detail {

template <class T, DataType kFrom, DataType kTo>
QUILT_DEVICE Packed<8> DecodeWord(std::uint32_t bytes) {
  constexpr FloatFormat kFormat = FormatOf(kFrom);
  constexpr bool kNative = T::kWidensFp8 && !IsFnuz(kFrom);
  if constexpr (kTo == DataType::kFp16 && kFrom == DataType::kInt8) {
    return Int8ToFp16<T>(bytes);
  } else if constexpr (kTo == DataType::kFp16 && kNative) {
    return T::template WidenBytes<ElementOf<kFrom>>(bytes);
  } else if constexpr (kTo == DataType::kFp16 && kFormat.mantissa_bits == 3) {
    return E4m3ToFp16<T, IsFnuz(kFrom)>(bytes);
  } else if constexpr (kTo == DataType::kFp16 && kFrom == DataType::kBf8Ocp) {
    return {{T::template PermuteBytes<0, 4, 1, 5>(0, bytes), T::template PermuteBytes<2, 6, 3, 7>(0, bytes)}};
  } else if constexpr (kFrom != DataType::kBf8Fnuz) {
    // fp16 holds these values, and so does the upper half of a float.
    const auto halves = std::bit_cast<Array<Fp16, 4>>(DecodeWord<T, kFrom, DataType::kFp16>(bytes));
    const auto wide = [&](int i) QUILT_LAMBDA { return std::bit_cast<std::uint32_t>(T::Widen(halves[i])); };
    return {{T::template PermuteBytes<2, 3, 6, 7>(wide(0), wide(1)),
             T::template PermuteBytes<2, 3, 6, 7>(wide(2), wide(3))}};
  } else {
    const auto value = [&](int i) QUILT_LAMBDA { return DecodeFloat(FormatOf(kFrom), bytes >> 8 * i & 0xFF); };
    return {{T::template Narrow<ElementOf<kTo>>(value(0), value(1)),
             T::template Narrow<ElementOf<kTo>>(value(2), value(3))}};
  }
}

template <class T, DataType kFrom, DataType kTo, int kWords>
QUILT_DEVICE auto Decode(const Vector<std::uint32_t, kWords>& packed) {
  if constexpr (kFrom == kTo) {
    return packed;
  } else {
    Vector<std::uint32_t, 2 * kWords> wide;
    QUILT_UNROLL
    for (int i = 0; i < kWords; ++i) {
      const Packed<8> pairs = DecodeWord<T, kFrom, kTo>(packed[i]);
      wide[2 * i] = pairs[0];
      wide[2 * i + 1] = pairs[1];
    }
    return wide;
  }
}

}  // namespace quilt::detail
