// HostTensor is a matrix on the host, of any element type, layout and stride, for tests and examples.
#pragma once

#include <cmath>
#include <stdexcept>

#include "quilt/problem/validate.hpp"

namespace quilt {
namespace detail {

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

}  // namespace detail
// Returns the packed stride of a matrix.
constexpr std::int64_t DefaultStride(std::int64_t rows, std::int64_t columns, Layout layout) {
  return layout == Layout::kRowMajor ? columns : rows;
}

// As a range it is the matrix's bytes. Elements and the padding between lines start as NaN, so that a kernel that
// reads the one or skips the other shows. The stride of a four-bit type counts bytes.
class HostTensor {
 public:
  HostTensor() = default;
  HostTensor(DataType type, std::int64_t rows, std::int64_t columns, Layout layout = Layout::kRowMajor,
             std::int64_t stride = 0)
      : type_(type), rows_(rows), columns_(columns), layout_(layout), stride_(stride) {
    const bool sized = detail::Min(rows, columns) >= 0 && detail::Max(rows, columns) <= kMaxExtent;
    if (sized && stride == 0) stride_ = LineLength();
    if (!sized || stride_ < LineLength() ||
        detail::SpansTooMuch(DefaultStride(columns, rows, layout), stride_, SizeOf(type)))
      throw std::invalid_argument(detail::Concat("a ", rows, " x ", columns, " matrix with stride ", stride,
                                                 " has lines that overlap, or is past the limits"));
    const std::int64_t elements = rows == 0 || columns == 0 ? 0 : Index(rows - 1, columns - 1) + 1;
    bytes_.assign(detail::BytesOf(type, elements), std::byte(detail::IsFnuz(type) ? 0x80 : 0xFF));
  }

  DataType type() const { return type_; }
  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  Layout layout() const { return layout_; }
  std::int64_t stride() const { return stride_; }

  std::byte* data() { return bytes_.data(); }
  const std::byte* data() const { return bytes_.data(); }
  std::byte* begin() { return data(); }
  const std::byte* begin() const { return data(); }
  std::byte* end() { return data() + bytes_.size(); }
  const std::byte* end() const { return data() + bytes_.size(); }

  std::byte* At(std::int64_t row, std::int64_t column) {
    return data() + Index(row, column) * detail::BitsOf(type_) / 8;
  }
  const std::byte* At(std::int64_t row, std::int64_t column) const {
    return data() + Index(row, column) * detail::BitsOf(type_) / 8;
  }

  double operator()(std::int64_t row, std::int64_t column) const {
    return detail::ReadElement(type_, data(), Index(row, column));
  }

  // Rounds to the element type.
  void Set(std::int64_t row, std::int64_t column, double value) {
    std::uint32_t bits = detail::EncodeElement(type_, value);
    if (detail::IsFourBit(type_)) {
      const auto shift = Index(row, column) % 2 * 4;
      bits = (std::to_integer<std::uint32_t>(*At(row, column)) & 0xF0U >> shift) | bits << shift;
    }
    std::memcpy(At(row, column), &bits, SizeOf(type_));
  }

  // Sets every element to value(row, column).
  template <class Value>
  HostTensor& Fill(Value value) {
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t column = 0; column < columns_; ++column) Set(row, column, value(row, column));
    }
    return *this;
  }

  // A seed gives the same values on every platform.
  HostTensor& FillUniform(double low, double high, std::uint32_t seed) {
    return Fill([&](std::int64_t row, std::int64_t column) { return low + (high - low) * Draw(seed, row, column); });
  }

  // The range includes both `low` and `high`.
  HostTensor& FillIntegers(int low, int high, std::uint32_t seed) {
    return Fill([&](std::int64_t row, std::int64_t column) {
      return low + std::floor((high - low + 1.0) * Draw(seed, row, column));
    });
  }

 private:
  // Hashes the seed and the place to a number in [0, 1).
  double Draw(std::uint64_t seed, std::int64_t row, std::int64_t column) const {
    std::uint64_t bits = (seed << 40) + row * columns_ + column + 1;
    for (int round = 0; round < 3; ++round) {
      bits *= 0x9E3779B97F4A7C15;
      bits ^= bits >> 29;
    }
    return std::ldexp(static_cast<double>(bits >> 11), -53);
  }

  std::int64_t Index(std::int64_t row, std::int64_t column) const {
    const std::int64_t pitch = detail::IsFourBit(type_) ? 2 * stride_ : stride_;
    return layout_ == Layout::kRowMajor ? row * pitch + column : column * pitch + row;
  }
  std::int64_t LineLength() const {
    return detail::BytesOf(type_, DefaultStride(rows_, columns_, layout_)) / SizeOf(type_);
  }

  DataType type_ = DataType::kFloat32;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  Layout layout_ = Layout::kRowMajor;
  std::int64_t stride_ = 0;
  std::vector<std::byte> bytes_;
};

}  // namespace quilt
