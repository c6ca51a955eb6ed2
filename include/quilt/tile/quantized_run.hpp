// A QuantizedRun is a lane's eight neighbours in a row, narrowed to 8 or 4 bits, with the scale of their block.
#pragma once

#include <limits>

#include "quilt/tile/row_run.hpp"

namespace quilt::detail {

struct FixedScale {
  bool given = false;
  float scale = 1;

  template <class T>
  QUILT_DEVICE static FixedScale Load(const float* from) {
    return from != nullptr ? FixedScale{true, T::LoadGlobal(from)} : FixedScale{};
  }
};

// `Stored` is an 8-bit float, int8 or an Mx.
template <class T, class Stored>
class QuantizedRun {
  using Element = typename StoredAs<Stored>::Element;
  using Scale = typename StoredAs<Stored>::Scale;
  static constexpr int kBlock = StoredAs<Stored>::kScales.k;
  static constexpr bool kFourBit = IsFourBit(kDataTypeOf<Element>);
  static constexpr bool kInteger = std::is_same_v<Element, std::int8_t>;
  static constexpr FloatFormat kFormat = FormatOf(kDataTypeOf<Element>);
  static constexpr float kLargest = kInteger ? 127 : DecodeFloat(kFormat, kFormat.largest);

 public:
  using Words = Packed<BytesOf(kDataTypeOf<Element>, kRunLength)>;

  QuantizedRun() = default;
  QUILT_DEVICE QuantizedRun(const Words& words, Scale scale) : words_(words), scale_(scale) {}
  // The whole wave constructs it, and neighbouring lanes hold a block. With a `fixed` scale, values saturate.
  QUILT_DEVICE explicit QuantizedRun(Floats values, FixedScale fixed = {}) {
    QUILT_ORDERED_MATH
    float inverse = 0;
    if constexpr (std::is_same_v<Scale, float>) {
      if (fixed.given) {
        scale_ = fixed.scale;
        inverse = T::Reciprocal(scale_);
        if (kInteger && LargestBits(values) > 0x7F800000) scale_ = std::bit_cast<float>(0x7FC00000);
        QUILT_UNROLL
        for (float& value : values) value = Max(Min(value, kLargest * fixed.scale), -kLargest * fixed.scale);
      }
    }
    if (!std::is_same_v<Scale, float> || !fixed.given) inverse = FindScale(values, scale_);
    QUILT_UNROLL
    for (float& value : values) value *= inverse;
    if constexpr (kFourBit) {
      constexpr FloatFormat kCodes = kFormat;
      words_[0] = 0;
      QUILT_UNROLL
      for (int i = 0; i < kRunLength; ++i) words_[0] |= EncodeFloat(kCodes, values[i]) << 4 * i;
    } else {
      words_ = RowRun<T, Element>::Round(values);
    }
  }

  QUILT_DEVICE const auto& words() const { return words_; }
  QUILT_DEVICE Scale scale() const { return scale_; }

  // Stores its first `count` elements, which may be none, from `column` of a row, and the scale if that starts a block.
  QUILT_DEVICE void Store(Element* row, Scale* scales, int column, int count) const {
    if (count > 0 && column % kBlock == 0) T::StoreGlobal(scales + column / kBlock, scale_);
    if constexpr (!kFourBit) {
      RowRun<T, Element>::Store(row + column, count, words_);
    } else if (Element* const to = row + column / 2; count >= kRunLength && IsAligned<T, 4>(to, 0)) {
      T::StoreGlobal(reinterpret_cast<Packed<4>*>(to), words_);
    } else {
      RowRun<T, Element>::Store(to, CeilDiv(Min(count, kRunLength), 2), {{words_[0], 0}});
    }
  }

 private:
  // Returns the bits of the block's largest magnitude, among which NaN is above infinity.
  QUILT_DEVICE static int LargestBits(const Floats& values) {
    int size = 0;
    QUILT_UNROLL
    for (const float value : values) size = Max(size, std::bit_cast<int>(value) & 0x7FFFFFFF);
    QUILT_UNROLL
    for (int lane = 1; lane < kBlock / kRunLength; lane *= 2) size = Max(size, T::Shuffle(size, T::LaneId() ^ lane));
    return size;
  }

  // These two return the inverse of the scale. A float takes the block's largest value to Element's.
  QUILT_DEVICE static float FindScale(const Floats& values, float& scale) {
    QUILT_ORDERED_MATH
    constexpr float kLeastScale = std::numeric_limits<float>::min();  // so that a block of zeros stays one
    if constexpr (kInteger) {                                         // It has no NaN, so the scale holds that.
      const int bits = std::bit_cast<int>(std::bit_cast<float>(LargestBits(values)) * (1 / kLargest)) & 0x7FFFFFFF;
      scale = std::bit_cast<float>(Max(bits, std::bit_cast<int>(kLeastScale)));
    } else {
      float size = 0;
      QUILT_UNROLL
      for (const float value : values) size = T::LargerSize(size, value);
      QUILT_UNROLL
      for (int lane = 1; lane < kBlock / kRunLength; lane *= 2)
        size = T::LargerSize(size, std::bit_cast<float>(T::Shuffle(std::bit_cast<int>(size), T::LaneId() ^ lane)));
      scale = T::LargerSize(size * (1 / kLargest), kLeastScale);
    }
    return T::Reciprocal(scale);
  }

  // A power of two is the least with which no value is clipped. Fp4 has no NaN or infinity, so the scale holds those.
  QUILT_DEVICE static float FindScale(Floats& values, E8m0& scale) {
    constexpr int kLargestBits = std::bit_cast<int>(kLargest);
    const int size = LargestBits(values);
    const bool finite = size < 0x7F800000;
    const int exponent = Max(((size - kLargestBits + 0x7FFFFF) >> 23) + 127, 1);
    if (!finite) values = {};
    scale.bits = finite ? exponent : 255;
    return finite ? std::bit_cast<float>((254 - exponent) << 23) : 1;
  }

  Words words_;
  Scale scale_;
};

}  // namespace quilt::detail
