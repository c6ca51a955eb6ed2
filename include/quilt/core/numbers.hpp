// The element types, with exact conversions to float and correctly rounded conversions from it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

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
};

constexpr int SizeOf(DataType type) {
  if (type == DataType::kFloat32 || type == DataType::kInt32) return 4;
  return type == DataType::kFp16 || type == DataType::kBf16 ? 2 : 1;
}

constexpr std::string_view NameOf(DataType type) {
  constexpr std::array kNames = {"float32", "fp16", "bf16", "fp8", "fp8_fnuz", "bf8", "bf8_fnuz", "int8", "int32"};
  return kNames[static_cast<std::size_t>(type)];
}

namespace detail {

constexpr bool IsInteger(DataType type) { return type == DataType::kInt8 || type == DataType::kInt32; }
constexpr bool IsFloat8(DataType type) { return SizeOf(type) == 1 && !IsInteger(type); }
constexpr bool IsFnuz(DataType type) { return type == DataType::kFp8Fnuz || type == DataType::kBf8Fnuz; }

// A binary floating-point format. Codes are magnitudes, without the sign bit.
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
    default: return {23, 127, 0x80000000, 0x7F7FFFFF, 0x7F800000, 0x7FC00000};
  }
}

constexpr float DecodeFloat(const FloatFormat& format, std::uint32_t bits) {
  const std::uint32_t code = bits & (format.sign - 1);
  const std::uint32_t sign = (bits & format.sign) != 0 ? 0x80000000U : 0U;
  if (format.infinity != 0 && code == format.infinity) return std::bit_cast<float>(sign | 0x7F800000U);
  if (code > format.largest || bits == format.nan) return std::bit_cast<float>(0x7FC00000U);
  // Aligning the fields with float's and then correcting the bias is also right for subnormals.
  const auto rebias = std::bit_cast<float>(static_cast<std::uint32_t>(254 - format.bias) << 23);
  return std::bit_cast<float>(sign | code << (23 - format.mantissa_bits)) * rebias;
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

}  // namespace detail

// A float of 8 or 16 bits. It has no arithmetic: convert it to float.
template <DataType kType>
struct SmallFloat {
  using Bits = std::conditional_t<SizeOf(kType) == 1, std::uint8_t, std::uint16_t>;
  Bits bits;

  SmallFloat() = default;
  constexpr explicit SmallFloat(float value)
      : bits(static_cast<Bits>(detail::EncodeFloat(detail::FormatOf(kType), value))) {}
  constexpr explicit operator float() const { return detail::DecodeFloat(detail::FormatOf(kType), bits); }
};

using Fp16 = SmallFloat<DataType::kFp16>;
using Bf16 = SmallFloat<DataType::kBf16>;
// Equal bits mean twice as much in an OCP format as in its FNUZ twin, so they are different types.
using Fp8Ocp = SmallFloat<DataType::kFp8Ocp>;
using Fp8Fnuz = SmallFloat<DataType::kFp8Fnuz>;
using Bf8Ocp = SmallFloat<DataType::kBf8Ocp>;
using Bf8Fnuz = SmallFloat<DataType::kBf8Fnuz>;

namespace detail {

template <DataType kType>
constexpr DataType Identify(SmallFloat<kType> /*value*/) {
  return kType;
}
constexpr DataType Identify(float /*value*/) { return DataType::kFloat32; }
constexpr DataType Identify(std::int8_t /*value*/) { return DataType::kInt8; }
constexpr DataType Identify(std::int32_t /*value*/) { return DataType::kInt32; }

}  // namespace detail

// The C++ type of a DataType, and the reverse.
template <DataType kType>
using ElementOf =
    std::conditional_t<detail::IsInteger(kType), std::conditional_t<SizeOf(kType) == 1, std::int8_t, std::int32_t>,
                       std::conditional_t<kType == DataType::kFloat32, float, SmallFloat<kType>>>;

template <class Element>
inline constexpr DataType kDataTypeOf = detail::Identify(Element{});

}  // namespace quilt
