// MXFP4 weights are e2m1 values with a power-of-two scale for every 32.
#pragma once

#include "quilt/quant/quant_type.hpp"
#include "quilt/quant/weight_format.hpp"

namespace quilt {
namespace detail {

// If kScales, the addends are the bits of the block's scale, and it multiplies the values. bf16 has float32's range,
// so that is exact for every weight that float32 can hold.
template <class T, class Format, DataType kTo, bool kScales = false>
class Fp4Decoder : public TableDecoder<T, Format, kTo> {
  using Table = TableDecoder<T, Format, kTo>;
  using Wide = ElementOf<kTo>;
  static constexpr bool kFp16 = kTo == DataType::kFp16;

 public:
  // The whole wave constructs it. An instruction holds only one constant, and ptxas would remake the others each time.
  QUILT_DEVICE Fp4Decoder() {
    const int zero = T::Opaque(T::LaneId()) / T::kWaveSize;
    positives_ = zero + 0x0F0E0D0C;
    negatives_ = zero + 0x090A0B0C;
    large_ = zero + (kFp16 ? 0x64 : 0x43);
  }
  QUILT_DEVICE static std::uint32_t Word(std::uint32_t low, std::uint32_t /*high*/, unsigned index,
                                         std::uint32_t addends) {
    if constexpr (T::kWidensFp4) {
      return T::template WidenFp4<Wide>(low, index, kScales ? std::bit_cast<float>(addends) : 1);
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

  // This does the same in fewer instructions, where a pick can give zero. A table for each sign gives 12 plus twice the
  // value, which goes into the mantissa of a large number.
  QUILT_DEVICE Packed<8> Pairs(std::uint32_t nibbles, std::uint32_t addends) const {
    constexpr std::uint32_t kHalves = PairOf<Wide>(0.5F, 0.5F);
    constexpr std::uint32_t kAddends = kFp16 ? PairOf<Wide>(-518, -518) : PairOf<Wide>(-70, -70);
    const std::uint32_t bytes =
        T::PickOrZero(positives_, 0x18141210, nibbles) + T::PickOrZero(negatives_, 0x00040608, nibbles ^ 0x8888);
    const auto finish = [&](std::uint32_t pair) QUILT_LAMBDA {
      return Scaled(T::template MultiplyAddHalves<Wide>(pair, kHalves, kAddends), addends);
    };
    return {{finish(T::template PermuteBytes<0, 4, 1, 4>(bytes, large_)),
             finish(T::template PermuteBytes<2, 4, 3, 4>(bytes, large_))}};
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
  template <class T>
  using ScalingDecoder = detail::Fp4Decoder<T, Mxfp4Weights, DataType::kBf16, true>;
};

template <>
struct detail::WeightFormatFor<Fp4> : std::type_identity<Mxfp4Weights> {};

}  // namespace quilt
