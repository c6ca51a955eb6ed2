// MXFP8 weights are 8-bit floats with a power-of-two scale for every 32.
#pragma once

#include "quilt/quant/formats/fp8.hpp"

namespace quilt {
namespace detail {

// Multiplies bf16 weights by a power of two, which is given as the bits of a float. Nothing is rounded.
template <class T, int kWords>
QUILT_DEVICE auto TimesPower(Vector<std::uint32_t, kWords> pairs, std::uint32_t scale) {
  QUILT_UNROLL
  for (std::uint32_t& pair : pairs)
    pair = T::template MultiplyAddHalves<Bf16>(pair, T::RepeatHighHalf(scale), 0x80008000);
  return pairs;
}

}  // namespace detail

template <class Element>
struct Mxfp8Weights : Fp8Weights<Element> {
  static constexpr ScaleBlock kScales = QuantType::BQuantMx.b;
};

}  // namespace quilt
