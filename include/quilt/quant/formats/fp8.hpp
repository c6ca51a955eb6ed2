// FP8 weights are any 8-bit floats. They are widened exactly, in registers, for instructions that cannot read them.
#pragma once

#include "quilt/quant/quant_type.hpp"
#include "quilt/quant/weight_format.hpp"

namespace quilt {
namespace detail {

// Widens four e4m3 values. Their fields are moved to fp16's, and a multiplication corrects the bias.
template <class T, bool kFnuz>
QUILT_DEVICE Packed<8> E4m3ToFp16(std::uint32_t bytes) {
  constexpr std::uint32_t kSigns = 0x80808080;
  const std::uint32_t codes = bytes & ~kSigns;
  const std::uint32_t is_nan = (kFnuz ? bytes & ~(codes + ~kSigns) : codes + 0x01010101) & kSigns;
  const std::uint32_t fields = codes | (kFnuz ? 2 * is_nan - (is_nan >> 7) : is_nan);  // all ones for NaN
  const std::uint32_t high = (bytes & kSigns) | (fields >> 1 & ~kSigns);
  const std::uint32_t low = fields << 7 & kSigns;
  constexpr std::uint32_t kFactors = Fp16(kFnuz ? 128 : 256).bits * 0x10001U;
  constexpr std::uint32_t kNothing = 0x80008000;  // adding -0 keeps the sign of a zero
  return {{T::template MultiplyAddHalves<Fp16>(T::template PermuteBytes<0, 4, 1, 5>(low, high), kFactors, kNothing),
           T::template MultiplyAddHalves<Fp16>(T::template PermuteBytes<2, 6, 3, 7>(low, high), kFactors, kNothing)}};
}

}  // namespace detail

template <class Element>
struct Fp8Weights {
  static constexpr DataType kStorage = kDataTypeOf<Element>;
  static constexpr ScaleBlock kScales = QuantType::ABQuantGrouped.b;
  static constexpr float Value(unsigned code) { return detail::DecodeFloat(detail::FormatOf(kStorage), code); }
  static constexpr bool kMxOperand = true;
};

template <DataType kType>
  requires(detail::IsFloat8(kType))
struct detail::WeightFormatFor<detail::SmallFloat<kType>> : std::type_identity<Fp8Weights<ElementOf<kType>>> {};

}  // namespace quilt
