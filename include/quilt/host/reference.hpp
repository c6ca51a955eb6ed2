// ReferenceGemm computes the product in double precision, and how far from it a correct kernel may be.
#pragma once

#include <cmath>
#include <cstdio>
#include <stdexcept>

#include "quilt/host/host_tensor.hpp"

namespace quilt {

// Besides K and the types, these affect a kernel's rounding.
struct Summation {
  std::int64_t k_batch = 1;
  bool short_fp8_sums = false;  // true for 8-bit floats in WarpSpecializedPipeline
};

// docs/numbers.md derives the bounds.
class ReferenceGemm {
 public:
  // A is M x K and B is K x N, in any layout. Their scales have the same orientation, and may be empty if unused.
  ReferenceGemm(const HostTensor& a, const HostTensor& b, const QuantType& quant = {}, const HostTensor& a_scales = {},
                const HostTensor& b_scales = {}, const Summation& summation = {})
      : rows_(a.rows()), columns_(b.columns()), values_(rows_ * columns_), bounds_(rows_ * columns_) {
    const std::int64_t depth = a.columns();
    if (b.rows() != depth)
      throw std::invalid_argument(detail::Concat("A has K = ", depth, " and B has K = ", b.rows()));
    if (values_.empty() || depth == 0) return;
    CheckScales("A", quant.a, a_scales.rows(), a_scales.columns(), rows_, depth);
    CheckScales("B", quant.b, b_scales.columns(), b_scales.rows(), columns_, depth);
    const auto left = Dequantize(
        rows_, depth, quant.a, [&](auto m, auto k) { return a(m, k); }, [&](auto i, auto g) { return a_scales(i, g); });
    const auto right = Dequantize(
        columns_, depth, quant.b, [&](auto n, auto k) { return b(k, n); },
        [&](auto j, auto g) { return b_scales(g, j); });

    // Each addition may truncate, so it costs a whole unit in the last place of a sum that is at most sum |a b|.
    // A few more roundings come from the scales.
    const bool exact = detail::IsInteger(a.type()) && !quant.a.Exists() && !quant.b.Exists();
    const double relative = exact ? 0 : std::ldexp(depth + detail::Min(summation.k_batch, depth) + 4, -23);
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const double* const x = &left[i / columns_ * depth];
      const double* const y = &right[i % columns_ * depth];
      const std::int64_t block =
          detail::Min(quant.a.VariesAlongK() ? quant.a.k : 128, quant.b.VariesAlongK() ? quant.b.k : 128);
      for (std::int64_t first = 0; first < depth; first += block) {
        double sum = 0;
        double magnitude = 0;
        double peak = 0;
        const std::int64_t end = detail::Min(first + block, depth);
        for (std::int64_t k = first; k < end; ++k) {
          sum += x[k] * y[k];
          magnitude += std::abs(x[k] * y[k]);
          peak = detail::Max(peak, detail::Max(std::abs(sum), std::abs(x[k] * y[k])));
        }
        values_[i] += sum;
        // A short sum keeps 13 bits below its largest term.
        bounds_[i] +=
            relative * magnitude + (summation.short_fp8_sums ? static_cast<double>(end - first + 4) * peak / 8192 : 0);
      }
    }
  }

  double operator()(std::int64_t m, std::int64_t n) const { return values_[m * columns_ + n]; }

  // Returns the most by which a correct element of type `c` differs from the reference.
  double Bound(std::int64_t m, std::int64_t n, DataType c) const {
    const double before_rounding = bounds_[m * columns_ + n];
    if (c == DataType::kInt32) return before_rounding;
    const detail::FloatFormat format = detail::FormatOf(c);
    const double magnitude = detail::Max(std::abs((*this)(m, n)) + before_rounding, std::ldexp(1, 1 - format.bias));
    return before_rounding + std::ldexp(magnitude, -1 - format.mantissa_bits);
  }

  // Names the first element of `c` that is out of bounds. A NaN never passes.
  Status Check(const HostTensor& c) const {
    if (c.rows() != rows_ || c.columns() != columns_) return detail::Invalid("C is not M x N");
    for (std::int64_t m = 0; m < rows_; ++m) {
      for (std::int64_t n = 0; n < columns_; ++n) {
        const double error = std::abs(c(m, n) - (*this)(m, n));
        if (!detail::IsNan(error) && error <= Bound(m, n, c.type())) continue;
        return {StatusCode::kMismatch,
                detail::Concat("C[", m, ", ", n, "] is ", Text(c(m, n)), ", but should be within ",
                               Text(Bound(m, n, c.type())), " of ", Text((*this)(m, n)))};
      }
    }
    return {};
  }

 private:
  static std::string Text(double value) {
    std::array<char, 32> text{};
    std::snprintf(text.data(), text.size(), "%.9g", value);
    return text.data();
  }

  static void CheckScales(const char* name, const ScaleBlock& block, std::int64_t across, std::int64_t along,
                          std::int64_t rows, std::int64_t depth) {
    if (!block.Exists() || (across == detail::CeilDiv(rows, block.rows) && along == detail::ScalesAlongK(block, depth)))
      return;
    throw std::invalid_argument(detail::Concat("the scales of ", name, " do not have one element for each block"));
  }

  template <class Element, class Scale>
  static std::vector<double> Dequantize(std::int64_t rows, std::int64_t depth, const ScaleBlock& block, Element element,
                                        Scale scale) {
    std::vector<double> values(rows * depth);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t k = 0; k < depth; ++k)
        values[row * depth + k] = element(row, k) * (block.Exists() ? scale(row / block.rows, k / block.k) : 1);
    }
    return values;
  }

  std::int64_t rows_;
  std::int64_t columns_;
  std::vector<double> values_;
  std::vector<double> bounds_;
};

// These return tensors of the right shape for the scales of an M x K operand A, and of a K x N operand B.
inline HostTensor MakeAScales(const QuantType& quant, std::int64_t m, std::int64_t k, Layout layout = Layout::kRowMajor,
                              std::int64_t stride = 0) {
  if (!quant.a.Exists()) return {};
  return {quant.a.type, detail::CeilDiv(m, quant.a.rows), detail::ScalesAlongK(quant.a, k),
          quant.a.VariesAlongK() ? layout : Layout::kRowMajor, stride};
}

inline HostTensor MakeBScales(const QuantType& quant, std::int64_t k, std::int64_t n,
                              Layout layout = Layout::kColumnMajor, std::int64_t stride = 0) {
  if (!quant.b.Exists()) return {};
  return {quant.b.type, detail::ScalesAlongK(quant.b, k), detail::CeilDiv(n, quant.b.rows),
          quant.b.VariesAlongK() ? layout : Layout::kColumnMajor, stride};
}

}  // namespace quilt
