// Repacks operands offline: for preshuffled_b, for sparse_a, and for gfx942. docs/numbers.md gives the formats.
#pragma once

#include "quilt/host/host_tensor.hpp"

namespace quilt {

// Reorders a K x N matrix B of any layout. Pass the result's bytes as b_ptr, with the original N and K and a
// stride_B of 0.
inline HostTensor PreshuffleB(const HostTensor& b) {
  using Format = detail::PreshuffledFormat;
  const int size = SizeOf(b.type());
  HostTensor packed(b.type(), detail::RoundUp(b.rows(), detail::kChunkBytes / size),
                    detail::RoundUp(b.columns(), Format::kPanel), Layout::kColumnMajor);
  for (std::byte& byte : packed) byte = {};
  for (std::int64_t n = 0; n < b.columns(); ++n) {
    std::byte* const panel = packed.At(0, n / Format::kPanel * Format::kPanel);
    for (std::int64_t k = 0; k < b.rows(); ++k)
      std::memcpy(panel + Format::OffsetInPanel(static_cast<int>(n % Format::kPanel), k * size), b.At(k, n), size);
  }
  return packed;
}

// Compresses an M x K fp16 or bf16 matrix A in which at most two of every four elements along K are nonzero. Pass
// the bytes of `compressed` as a_ptr, with the original M and K and a stride_A of 0. A refusal leaves it alone.
inline Status CompressSparseA(const HostTensor& a, HostTensor& compressed) {
  using Format = detail::SparseFormat;
  if (SizeOf(a.type()) != 2) return detail::Invalid("a sparse A must be fp16 or bf16, not ", NameOf(a.type()));
  HostTensor packed(a.type(), a.rows(), Format::RowElements(a.columns()));
  for (std::byte& byte : packed) byte = {};
  for (std::int64_t m = 0; m < a.rows(); ++m) {
    for (std::int64_t first = 0; first < detail::RoundUp(a.columns(), Format::kDepth); first += 4) {
      const auto inside = [&](int place) { return first + place < a.columns(); };
      unsigned kept = 0;
      for (int place = 0; place < 4; ++place) kept |= inside(place) && a(m, first + place) != 0 ? 1U << place : 0;
      if (std::popcount(kept) > 2)
        return detail::Invalid("A is not 2:4 sparse: row ", m, " has ", std::popcount(kept),
                               " nonzeros among the four elements from k = ", first);
      while (std::popcount(kept) < 2) kept |= kept + 1;  // the hardware wants two places, in order, so zeros fill up

      std::byte* const row = packed.At(m, 0);
      for (int i = 0; i < 2; ++i, kept &= kept - 1) {
        const int place = std::countr_zero(kept);
        if (inside(place))
          std::memcpy(row + Format::ValuesOffset(first) + std::ptrdiff_t{2} * i, a.At(m, first + place), 2);
        row[Format::PlacesOffset(first)] |= std::byte(place << (first % 8 + 2 * i));
      }
    }
  }
  compressed = std::move(packed);
  return {};
}

// Takes an FP8 checkpoint to the flavour that gfx942 reads, with no rounding. The same bits mean half as much in FNUZ,
// so `values` keep theirs and the float32 `scales` double. Only negative zero, which FNUZ takes for NaN, changes. A
// refusal leaves both alone.
inline Status OcpToFnuz(HostTensor& values, HostTensor& scales) {
  if (values.type() != DataType::kFp8Ocp) return detail::Invalid("values must be fp8, not ", NameOf(values.type()));
  if (scales.type() != DataType::kFloat32)
    return detail::Invalid("scales must be float32, not ", NameOf(scales.type()));
  if (scales.begin() == scales.end() && values.begin() != values.end())
    return detail::Invalid("scales is empty; values with no scale need one of 1");
  HostTensor converted(DataType::kFp8Fnuz, values.rows(), values.columns(), values.layout(), values.stride());
  for (std::int64_t row = 0; row < values.rows(); ++row) {
    for (std::int64_t column = 0; column < values.columns(); ++column) {
      const std::byte code = *values.At(row, column);
      if ((code & std::byte{0x7F}) == std::byte{0x7F}) return detail::Invalid("values[", row, ", ", column, "] is NaN");
      *converted.At(row, column) = code == std::byte{0x80} ? std::byte{0} : code;
    }
  }
  HostTensor doubled = scales;
  for (std::int64_t row = 0; row < scales.rows(); ++row) {
    for (std::int64_t column = 0; column < scales.columns(); ++column) {
      const double scale = scales(row, column);
      if (detail::IsNan(scale) || std::abs(scale) >= 0x1p127)
        return detail::Invalid("scales[", row, ", ", column, "] is not finite once doubled");
      doubled.Set(row, column, 2 * scale);
    }
  }
  values = std::move(converted);
  scales = std::move(doubled);
  return {};
}

}  // namespace quilt
