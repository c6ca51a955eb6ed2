// OcpToFnuz takes an FP8 checkpoint to the flavour that gfx942 reads, with no rounding.
#pragma once

#include <cmath>

#include "quilt/host/host_tensor.hpp"

namespace quilt {

// The same bits mean half as much in FNUZ, so `values` keep theirs and the float32 `scales` double. Only negative
// zero, which FNUZ takes for NaN, changes. A refusal leaves both alone.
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
