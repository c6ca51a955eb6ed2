// Reads and rounds elements whose type is known only at run time.
#pragma once

#include <cmath>
#include <cstring>

#include "quilt/core/core.hpp"

namespace quilt::detail {

template <class Value>
Value ReadAs(const void* data, std::int64_t index) {
  Value value;
  std::memcpy(&value, static_cast<const std::byte*>(data) + index * sizeof(Value), sizeof(Value));
  return value;
}

// Under -ffast-math, std::isnan is always false.
inline bool IsNan(double value) { return std::bit_cast<std::uint64_t>(value) << 1 > std::uint64_t{0x7FF} << 53; }

inline double ReadElement(DataType type, const void* data, std::int64_t index) {
  if (type == DataType::kFloat32) return ReadAs<float>(data, index);
  if (type == DataType::kInt32) return ReadAs<std::int32_t>(data, index);
  if (type == DataType::kInt8) return ReadAs<std::int8_t>(data, index);
  if (type == DataType::kE8m0) return static_cast<float>(ReadAs<E8m0>(data, index));
  if (IsFourBit(type)) return DecodeNibble(type, ReadAs<std::uint8_t>(data, index / 2) >> index % 2 * 4 & 0xF);
  return DecodeFloat(FormatOf(type),
                     SizeOf(type) == 1 ? ReadAs<std::uint8_t>(data, index) : ReadAs<std::uint16_t>(data, index));
}

// Rounds to nearest, ties to even. These formats have no NaN, which becomes zero.
inline std::uint32_t EncodeNibble(DataType type, double value) {
  if (type == DataType::kInt4)
    return static_cast<std::uint32_t>(IsNan(value) ? 8 : std::lrint(Max(-8.0, Min(value, 7.0))) + 8);
  if (IsNan(value)) return 0;
  std::uint32_t code = 0;
  for (; code < 7; ++code) {
    const double middle = (DecodeNibble(type, code) + DecodeNibble(type, code + 1)) / 2;
    if (std::abs(value) == middle ? code % 2 == 0 : std::abs(value) < middle) break;
  }
  return value < 0 ? code | 8 : code;
}

// Hosts are little-endian, so an element is the first bytes of the result.
inline std::uint32_t EncodeElement(DataType type, double value) {
  if (type == DataType::kFloat32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (IsFourBit(type)) return EncodeNibble(type, value);
  if (type == DataType::kE8m0) {
    if (IsNan(value) || value < 0) return 255;
    return static_cast<std::uint32_t>(std::round(std::log2(Max(0x1p-127, Min(value, 0x1p127)))) + 127);
  }
  if (!IsInteger(type)) return EncodeFloat(FormatOf(type), static_cast<float>(value));
  const double limit = std::ldexp(1, 8 * SizeOf(type) - 1);
  return static_cast<std::uint32_t>(std::llrint(Max(-limit, Min(value, limit - 1))));
}

}  // namespace quilt::detail
