// MXFP4 weights are e2m1 values with a power-of-two scale for every 32.
#pragma once

#include "quilt/quant/quant_type.hpp"
#include "quilt/quant/weight_format.hpp"

namespace quilt {
namespace detail {

// If kScales, the high half of the addends is the block's scale, in the type kTo, and it multiplies the values. For
// MXFP4 that is bf16, which has float32's range, so it is exact for every weight that float32 can hold.
template <class T, class Format, DataType kTo, bool kScales = false>
class Fp4Decoder : public TableDecoder<T, Format, kTo> {
  using Table = TableDecoder<T, Format, kTo>;
  using Wide = ElementOf<kTo>;
  static constexpr bool kFp16 = kTo == DataType::kFp16;
  static constexpr bool kFolds = kScales && (kFp16 || T::kHasBf16Fma);

 public:
  // With this divisor Pairs is exact, and none of its terms overflows, for every scale.
  static constexpr int kDivisor = kFolds && !kFp16 ? 32 : 1;

  // The whole wave constructs it. An instruction holds only one constant, and ptxas would remake the others each time.
  QUILT_DEVICE Fp4Decoder() {
    const int zero = T::Opaque(T::LaneId()) / T::kWaveSize;
    positives_ = zero + 0x3C383430;
    negatives_ = zero + 0x24282C30;
    large_ = zero + (kFp16 ? 0x58 : kFolds ? 0x3F : 0x42);
  }
  QUILT_DEVICE static std::uint32_t Word(std::uint32_t low, std::uint32_t /*high*/, unsigned index,
                                         std::uint32_t addends) {
    if constexpr (T::kWidensFp4 && Format::kScales.type == DataType::kE8m0) {
      return T::template WidenFp4<Wide>(low, index, kScales ? std::bit_cast<float>(addends) : 1);
    } else if constexpr (T::kWidensFp4) {
      return Scaled(T::template WidenFp4<Wide>(low, index, 1), addends);
    } else {
      return Scaled(Words(Table::FourCodes(low, 0, index / 2))[index % 2], addends);
    }
  }
  // Looks up both bytes of each of four codes. With no floating-point arithmetic, no flag can flush 0.5,
  // which is e2m1's subnormal.
  QUILT_DEVICE static Packed<8> Words(std::uint32_t codes) {
    constexpr Array<std::uint32_t, 4> kTable = {Table::Bytes(0, 0), Table::Bytes(4, 0), Table::Bytes(0, 1),
                                                Table::Bytes(4, 1)};
    const std::uint32_t low = kFp16 ? 0 : T::PickByBytes(kTable[0], kTable[1], codes & 0x07070707);
    const std::uint32_t high =
        T::template MaskInto<0x80808080>(codes << 4, T::PickByBytes(kTable[2], kTable[3], codes & 0x07070707));
    return {{T::template PermuteBytes<0, 4, 1, 5>(low, high), T::template PermuteBytes<2, 6, 3, 7>(low, high)}};
  }

  // This does the same in fewer instructions, where a pick can give zero. A table for each sign gives 48 plus 8 times
  // the value, which goes into the mantissa of a larger number. One multiply-add takes that away and applies the scale.
  QUILT_DEVICE Packed<8> Pairs(std::uint32_t nibbles, std::uint32_t scale) const {
    constexpr std::uint32_t kFactors = kFp16 ? PairOf<Wide>(1, 1) : PairOf<Wide>(0.5F, 0.5F);
    constexpr float kAddend = kFp16 ? -134 : kFolds ? -0.6875F : -22;
    constexpr std::uint32_t kAddends = PairOf<Wide>(kAddend, kAddend);
    const std::uint32_t factors = kFolds ? T::RepeatHighHalf(scale) : kFactors;
    const std::uint32_t addends =
        kFolds ? T::template MultiplyAddHalves<Wide>(factors, kAddends, 0x80008000) : kAddends;
    const std::uint32_t bytes =
        T::PickOrZero(positives_, 0x60504840, nibbles) + T::PickOrZero(negatives_, 0x00101820, nibbles ^ 0x8888);
    return {
        {T::template MultiplyAddHalves<Wide>(T::template PermuteBytes<0, 4, 1, 4>(bytes, large_), factors, addends),
         T::template MultiplyAddHalves<Wide>(T::template PermuteBytes<2, 4, 3, 4>(bytes, large_), factors, addends)}};
  }

 private:
  QUILT_DEVICE static std::uint32_t Scaled(std::uint32_t pair, std::uint32_t scale) {
    if constexpr (!kScales) return pair;
    return T::template MultiplyAddHalves<Wide>(pair, T::template PermuteBytes<2, 3, 2, 3>(scale, 0), 0x80008000);
  }

  std::uint32_t positives_;
  std::uint32_t negatives_;
  std::uint32_t large_;
};

}  // namespace detail

struct Mxfp4Weights {
  static constexpr DataType kStorage = DataType::kFp4;
  static constexpr ScaleBlock kScales = QuantType::BQuantMx.b;
  static constexpr float Value(unsigned code) { return detail::DecodeNibble(kStorage, code); }
  static constexpr bool kMxOperand = true;  // a matrix instruction for MX operands reads it as it is stored
  template <class T, DataType kTo>
  using Decoder = detail::Fp4Decoder<T, Mxfp4Weights, kTo>;
  template <class T, DataType kTo>
  using ScalingDecoder = detail::Fp4Decoder<T, Mxfp4Weights, kTo, true>;
};

template <>
struct detail::WeightFormatFor<Fp4> : std::type_identity<Mxfp4Weights> {};

}  // namespace quilt
