// Widens 8-bit floats in registers, for instructions that cannot read them. Every value survives exactly.
#pragma once

#include <cstdint>

#include "quilt/core/attributes.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/vector.hpp"

namespace quilt::detail {

template <class T, DataType kFrom, DataType kTo, int kWords>
QUILT_DEVICE auto Decode(const Vector<std::uint32_t, kWords>& packed) {
  if constexpr (kFrom == kTo) {
    return packed;
  } else {
    constexpr FloatFormat kFormat = FormatOf(kFrom);
    Vector<std::uint32_t, 2 * kWords> wide;
    QUILT_UNROLL
    for (int i = 0; i < 2 * kWords; ++i) {
      const std::uint32_t pair = packed[i / 2] >> i % 2 * 16;
      wide[i] =
          T::template Narrow<ElementOf<kTo>>(DecodeFloat(kFormat, pair & 0xFF), DecodeFloat(kFormat, pair >> 8 & 0xFF));
    }
    return wide;
  }
}

}  // namespace quilt::detail
