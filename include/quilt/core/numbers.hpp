// This file has the element types, with exact conversions to float and correctly rounded conversions from it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "quilt/core/attributes.hpp"
#include "quilt/core/shape.hpp"

namespace quilt {

enum class DataType : std::uint8_t {
  kFloat32,
  kFp16,
  kBf16,
  kFp8Ocp,   // e4m3: bias 7, largest 448
  kFp8Fnuz,  // e4m3: bias 8, largest 240, no negative zero
  kBf8Ocp,   // e5m2: bias 15, largest 57344
  kBf8Fnuz,  // e5m2: bias 16, largest 57344, no negative zero
  kInt8,
  kInt32,
  kInt4,  // -8 to 7, stored plus 8
  kFp4,   // e2m1: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign
  kE8m0,  // a scale of 2^(byte - 127); 255 is NaN
};

// The size is in bytes. Four-bit values come two to a byte, and their strides count those bytes.
constexpr int SizeOf(DataType type) {
  if (type == DataType::kFloat32 || type == DataType::kInt32) return 4;
  return type == DataType::kFp16 || type == DataType::kBf16 ? 2 : 1;
}

constexpr std::string_view NameOf(DataType type) {
  constexpr std::array kNames = {"float32",  "fp16", "bf16",  "fp8",  "fp8_fnuz", "bf8",
                                 "bf8_fnuz", "int8", "int32", "int4", "fp4",      "e8m0"};
  return kNames[static_cast<std::size_t>(type)];
}

namespace detail {

constexpr bool IsInteger(DataType type) { return type == DataType::kInt8 || type == DataType::kInt32; }
constexpr bool IsFloat8(DataType type) { return type >= DataType::kFp8Ocp && type <= DataType::kBf8Fnuz; }
constexpr bool IsFourBit(DataType type) { return type == DataType::kInt4 || type == DataType::kFp4; }
constexpr bool IsWideFloat(DataType type) { return type == DataType::kFloat32 || SizeOf(type) == 2; }
constexpr bool IsFnuz(DataType type) { return type == DataType::kFp8Fnuz || type == DataType::kBf8Fnuz; }

constexpr int BitsOf(DataType type) { return IsFourBit(type) ? 4 : 8 * SizeOf(type); }

template <class Integer>
constexpr Integer BytesOf(DataType type, Integer elements) {
  const int halves = IsFourBit(type) ? 1 : 0;
  return (elements * SizeOf(type) + halves) >> halves;
}

// Returns the length of a row in the units of its stride.
constexpr std::int64_t StoredLength(DataType type, std::int64_t elements) {
  return BytesOf(type, elements) / SizeOf(type);
}

constexpr float DecodeNibble(DataType type, unsigned nibble) {
  if (type == DataType::kInt4) return static_cast<float>(nibble) - 8;
  const unsigned exponent = nibble >> 1 & 3;
  const auto halves = static_cast<float>(exponent == 0 ? nibble & 1 : (2 + (nibble & 1)) << (exponent - 1));
  return nibble < 8 ? halves / 2 : -halves / 2;
}

// The codes of a floating-point format are magnitudes, without the sign bit.
struct FloatFormat {
  int mantissa_bits;
  int bias;
  std::uint32_t sign;
  std::uint32_t largest;   // the largest finite code
  std::uint32_t infinity;  // 0 if there is none
  std::uint32_t nan;       // the sign bit itself in the FNUZ formats
};

constexpr FloatFormat FormatOf(DataType type) {
  switch (type) {
    case DataType::kFp16: return {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00};
    case DataType::kBf16: return {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0};
    case DataType::kFp8Ocp: return {3, 7, 0x80, 0x7E, 0, 0x7F};
    case DataType::kFp8Fnuz: return {3, 8, 0x80, 0x7F, 0, 0x80};
    case DataType::kBf8Ocp: return {2, 15, 0x80, 0x7B, 0x7C, 0x7E};
    case DataType::kBf8Fnuz: return {2, 16, 0x80, 0x7F, 0, 0x80};
    case DataType::kFp4: return {1, 1, 0x8, 0x7, 0, 0x10};  // no code is NaN
    default: return {23, 127, 0x80000000, 0x7F7FFFFF, 0x7F800000, 0x7FC00000};
  }
}

constexpr float DecodeFloat(const FloatFormat& format, std::uint32_t bits) {
  const std::uint32_t code = bits & (format.sign - 1);
  const std::uint32_t sign = (bits & format.sign) != 0 ? 0x80000000U : 0U;
  if (format.infinity != 0 && code == format.infinity) return std::bit_cast<float>(sign | 0x7F800000U);
  if (code > format.largest || bits == format.nan) return std::bit_cast<float>(0x7FC00000U);
  const std::uint32_t fields = code << (23 - format.mantissa_bits);
  if (format.bias == 127) return std::bit_cast<float>(sign | fields);
  const auto rebias = static_cast<std::uint32_t>(127 - format.bias) << 23;
  if (code >> format.mantissa_bits != 0) return std::bit_cast<float>(sign | (rebias + fields));
  // A subnormal takes the least exponent and then loses the leading one. No step has a subnormal float, which a
  // compiler's flags may flush to zero.
  const std::uint32_t least = rebias + (1U << 23);
  const float magnitude = std::bit_cast<float>(least + fields) - std::bit_cast<float>(least);
  return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(magnitude));
}

// Rounds to nearest, ties to even. The 8-bit formats saturate, as quantizers expect; the others overflow to infinity.
constexpr std::uint32_t EncodeFloat(const FloatFormat& format, float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t magnitude = bits & 0x7FFFFFFFU;
  if (magnitude > 0x7F800000U) return format.nan;
  const int field = static_cast<int>(magnitude >> 23);
  const int exponent = Max(field, 1) - 127 + format.bias;
  const std::uint32_t significand = (magnitude & 0x7FFFFFU) | (field != 0 ? 0x800000U : 0U);
  const int dropped = Min(23 - format.mantissa_bits + Max(1 - exponent, 0), 25);
  const std::uint32_t rounded = (significand + (1U << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  std::uint32_t code = (static_cast<std::uint32_t>(Max(exponent, 1) - 1) << format.mantissa_bits) + rounded;
  if (code > format.largest) code = format.sign == 0x80 ? format.largest : format.infinity;
  const bool unsigned_zero = code == 0 && format.nan == format.sign;
  return bits != magnitude && !unsigned_zero ? code | format.sign : code;
}

template <DataType kType>
struct SmallFloat {
  using Bits = std::conditional_t<SizeOf(kType) == 1, std::uint8_t, std::uint16_t>;
  Bits bits;

  SmallFloat() = default;
  QUILT_FLATTEN constexpr explicit SmallFloat(float value)
      : bits(static_cast<Bits>(EncodeFloat(FormatOf(kType), value))) {}
  QUILT_FLATTEN constexpr explicit operator float() const { return DecodeFloat(FormatOf(kType), bits); }
};

template <DataType kType>
struct FourBitPair {
  std::uint8_t bits;
};

}  // namespace detail

// Each of these has its `bits`, and explicit conversions to and from float, but no arithmetic.
using Fp16 = detail::SmallFloat<DataType::kFp16>;
using Bf16 = detail::SmallFloat<DataType::kBf16>;
// Equal bits mean twice as much in an OCP format as in its FNUZ twin, so they are different types.
using Fp8Ocp = detail::SmallFloat<DataType::kFp8Ocp>;
using Fp8Fnuz = detail::SmallFloat<DataType::kFp8Fnuz>;
using Bf8Ocp = detail::SmallFloat<DataType::kBf8Ocp>;
using Bf8Fnuz = detail::SmallFloat<DataType::kBf8Fnuz>;

// A byte of `bits` holds two neighbours along K, with the even one in its low half.
using Int4 = detail::FourBitPair<DataType::kInt4>;
using Fp4 = detail::FourBitPair<DataType::kFp4>;

// The MX formats have this scale.
struct E8m0 {
  std::uint8_t bits;

  constexpr explicit operator float() const {
    const bool extreme = bits == 0 || bits == 255;  // the first is subnormal in float, and the last is NaN
    return std::bit_cast<float>(std::uint32_t{bits} << 23 | (extreme ? 1U << 22 : 0));
  }
};

namespace detail {

// These are in the order of DataType.
using Elements =
    std::tuple<float, Fp16, Bf16, Fp8Ocp, Fp8Fnuz, Bf8Ocp, Bf8Fnuz, std::int8_t, std::int32_t, Int4, Fp4, E8m0>;

template <class Element, class... All>
constexpr DataType Identify(const std::tuple<All...>* /*all*/) {
  static_assert((std::is_same_v<Element, All> || ...),
                "this is neither an element type (see DataType) nor a weight format, which has a kStorage");
  int index = 0;
  static_cast<void>(((std::is_same_v<Element, All> || (++index, false)) || ...));
  return static_cast<DataType>(index);
}

}  // namespace detail

// These give the C++ type of a DataType, and the reverse.
template <DataType kType>
using ElementOf = std::tuple_element_t<static_cast<std::size_t>(kType), detail::Elements>;

template <class Element>
inline constexpr DataType kDataTypeOf =
    detail::Identify<std::remove_cv_t<Element>>(std::add_pointer_t<detail::Elements>{});
template <class WeightFormat>
  requires requires { WeightFormat::kStorage; }
inline constexpr DataType kDataTypeOf<WeightFormat> = WeightFormat::kStorage;

}  // namespace quilt
