// Int8 weights have a scale for each column. They meet int8 activations as they are, or are widened exactly.
#pragma once

#include "quilt/quant/quant_type.hpp"
#include "quilt/quant/weight_format.hpp"

namespace quilt {
namespace detail {

// Each value, plus 128, goes into the mantissa of 1024.
template <class T>
QUILT_DEVICE Packed<8> Int8ToFp16(std::uint32_t bytes) {
  constexpr std::uint32_t kOnes = PairOf<Fp16>(1, 1);
  constexpr std::uint32_t kAddends = PairOf<Fp16>(-1152, -1152);
  bytes ^= 0x80808080;
  return {{T::template MultiplyAddHalves<Fp16>(T::template PermuteBytes<0, 4, 1, 4>(bytes, 0x64), kOnes, kAddends),
           T::template MultiplyAddHalves<Fp16>(T::template PermuteBytes<2, 4, 3, 4>(bytes, 0x64), kOnes, kAddends)}};
}

}  // namespace detail

struct Int8Weights {
  static constexpr DataType kStorage = DataType::kInt8;
  static constexpr ScaleBlock kScales = QuantType::RowColQuant.b;
  static constexpr float Value(unsigned code) { return static_cast<std::int8_t>(code); }
};

template <>
struct detail::WeightFormatFor<std::int8_t> : std::type_identity<Int8Weights> {};

}  // namespace quilt
