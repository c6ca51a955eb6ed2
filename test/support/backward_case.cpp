#include "support/backward_case.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

namespace quilt::test {
namespace {

constexpr int kExperts = 4;
constexpr int kTopK = 2;

// Each line has two values of 1 or -1 at most, so that no product of a layer outgrows the integers of bf16.
HostTensor Sparse(int rows, int columns, int seed) {
  return HostTensor(kBf16, rows, columns).Fill([&](auto row, auto column) {
    return ((row * 7 + seed) % columns == column ? 1 : 0) - ((row * 5 + 3 * seed) % columns == column ? 1 : 0);
  });
}

class Sums {
 public:
  Sums(DataType type, int rows, int columns)
      : sums_(std::size_t{1} * rows * columns),
        result_(HostTensor(type, rows, columns).Fill([](auto, auto) { return 99; })),
        device_(result_) {}

  double& operator()(std::int64_t row, std::int64_t column) { return sums_[row * result_.columns() + column]; }
  void* data() const { return device_.data(); }
  HostTensor Read() {
    device_.Read(result_);
    return result_;
  }

  // Each is rounded once.
  void Check(std::string_view name) {
    HostTensor expected = result_;
    expected.Fill([&](auto row, auto column) { return (*this)(row, column); });
    device_.Read(result_);
    for (int i = 0; i < std::ssize(sums_); ++i) {
      const std::int64_t row = i / result_.columns();
      const std::int64_t column = i % result_.columns();
      ASSERT_EQ(result_(row, column), expected(row, column)) << name << "[" << row << ", " << column << "]";
    }
  }

 private:
  std::vector<double> sums_;
  HostTensor result_;
  Buffer device_;
};

}  // namespace

void GradientsAreExact(const Backward& backward, int tokens, int hidden, int width) {
  const HostTensor w13 = Sparse(kExperts * 2 * width, hidden, 1);
  const HostTensor w2 = Sparse(kExperts * hidden, width, 2);
  const HostTensor dy = Sparse(tokens, hidden, 3);
  const auto x = HostTensor(kBf16, tokens, hidden).FillIntegers(-1, 1, 4);
  const auto pre = HostTensor(kBf16, tokens * kTopK, 2 * width).FillIntegers(-1, 1, 5);
  const auto bias13 = HostTensor(kBf16, kExperts, 2 * width).FillIntegers(0, 1, 6);
  const auto bias2 = HostTensor(kBf16, kExperts, hidden).FillIntegers(-2, 2, 7);
  const auto weights = HostTensor(kFloat32, tokens, kTopK).FillIntegers(1, 2, 8);
  const auto draws = HostTensor(kInt32, tokens, kTopK).FillIntegers(0, kExperts - 1, 9);
  const auto ids = HostTensor(draws).Fill([&](auto row, auto k) { return draws(row, k) == 1 ? -1 : draws(row, k); });
  Sums of_x(kBf16, tokens, hidden);
  Sums of_w13(kBf16, kExperts * 2 * width, hidden);
  Sums of_w2(kBf16, kExperts * hidden, width);
  Sums of_bias13(kBf16, kExperts, 2 * width);
  Sums of_bias2(kBf16, kExperts, hidden);
  Sums of_weights(kFloat32, tokens, kTopK);
  for (int slot = 0; slot < tokens * kTopK; ++slot) {
    const int token = slot / kTopK;
    const int expert = static_cast<int>(ids(token, slot % kTopK));
    if (expert < 0) continue;
    const double weight = weights(token, slot % kTopK);
    const auto h = [&](int i, int power) {
      return std::pow(std::max(pre(slot, i) + bias13(expert, i), 0.0), power) *
             (pre(slot, width + i) + bias13(expert, width + i));
    };
    std::vector<double> products(width);
    for (int n = 0; n < hidden; ++n) {
      of_bias2(expert, n) += weight * dy(token, n);
      of_weights(token, slot % kTopK) += dy(token, n) * bias2(expert, n);
      for (int i = 0; i < width && dy(token, n) != 0; ++i) {
        products[i] += dy(token, n) * w2(expert * hidden + n, i);
        of_w2(expert * hidden + n, i) += weight * dy(token, n) * h(i, 2);
      }
    }
    for (int i = 0; i < 2 * width; ++i) {
      const int column = i % width;
      if (products[column] == 0) continue;
      if (i < width) of_weights(token, slot % kTopK) += products[i] * h(i, 2);
      const double gate = std::max(pre(slot, column) + bias13(expert, column), 0.0);
      const double slope = weight * products[column] * (i < width ? 2 * h(i, 1) : gate * gate);
      of_bias13(expert, i) += slope;
      for (int k = 0; k < hidden; ++k) {
        of_w13(expert * 2 * width + i, k) += slope * x(token, k);
        of_x(token, k) += slope * w13(expert * 2 * width + i, k);
      }
    }
  }

  std::vector<Buffer> inputs;
  const auto upload = [&](const HostTensor& tensor) { return inputs.emplace_back(tensor).data(); };
  const FusedMoeArgs args{.x = upload(x),
                          .routing = {upload(ids), static_cast<float*>(upload(weights)), tokens, kTopK, kExperts},
                          .hidden = hidden,
                          .intermediate = width,
                          .w13 = {.values = upload(w13), .bias = upload(bias13)},
                          .w2 = {.values = upload(w2), .bias = upload(bias2)},
                          .activation = Activation::kRelu2,
                          .pre_activations = upload(pre)};
  const MoeGradients gradients{upload(dy),
                               of_x.data(),
                               of_w13.data(),
                               of_w2.data(),
                               of_bias13.data(),
                               of_bias2.data(),
                               static_cast<float*>(of_weights.data())};
  const Buffer workspace(std::vector<std::uint8_t>(backward.workspace_size(args), 0xFF));
  ASSERT_TRUE(backward.launch(args, gradients, workspace, {}));
  of_x.Check("x");
  of_w13.Check("w13");
  of_w2.Check("w2");
  of_bias13.Check("w13_bias");
  of_bias2.Check("w2_bias");
  of_weights.Check("topk_weights");
}

void RaggedIsExact(const Ragged& gemm, int m, int n, const std::vector<int>& offsets, std::string_view preset,
                   bool bad) {
  const GemmFormat& format = gemm.format;
  const int groups = static_cast<int>(offsets.size());
  const int k = offsets.back() + 128;
  const auto operand = [&](int lines, bool transposed, std::uint32_t seed) {
    auto values = HostTensor(format.a, lines, k, transposed ? kColumnMajor : kRowMajor).FillIntegers(-2, 2, seed);
    for (int i = 0; i < lines * 128; ++i)
      values.Set(i / 128, k - 1 - i % 128, std::numeric_limits<double>::quiet_NaN());
    return values;
  };
  const HostTensor a = operand(m, format.options.a_layout == kColumnMajor, 1);
  const HostTensor b = operand(n, format.options.b_layout == kRowMajor, 2);
  const bool scaled = format.quant.a.Exists();
  const auto a_scales = HostTensor(kFloat32, m, k / 128 + 1).FillIntegers(1, scaled ? 2 : 1, 3);
  const auto b_scales = HostTensor(kFloat32, n, k / 128 + 1).FillIntegers(1, scaled ? 2 : 1, 4);
  std::vector<Buffer> inputs;
  const auto upload = [&](const auto& values) { return inputs.emplace_back(values).data(); };
  Sums sums(format.c, groups * m, n);
  const StackedGemmHostArgs stack{.gemm = {.a_ptr = upload(a),
                                           .b_ptr = upload(b),
                                           .e_ptr = sums.data(),
                                           .aq_ptr = scaled ? upload(a_scales) : nullptr,
                                           .bq_ptr = scaled ? upload(b_scales) : nullptr,
                                           .M = m,
                                           .N = n,
                                           .K = k,
                                           .stride_AQ = scaled ? a_scales.stride() : 0,
                                           .stride_BQ = scaled ? b_scales.stride() : 0},
                                  .group_count = groups,
                                  .offsets = static_cast<const std::int32_t*>(upload(offsets)),
                                  .ragged_k = true};
  const Buffer workspace(std::vector<std::uint8_t>(gemm.workspace_size(stack), 0xFF));
  ASSERT_TRUE(gemm.launch(stack, workspace, {}, {.preset = preset, .launch = {.max_workgroups = 3}}));
  if (bad) {
    const HostTensor result = sums.Read();
    for (int i = 0; i < groups * m * n; ++i) ASSERT_TRUE(std::isnan(result(i / n, i % n)));
    return;
  }
  const auto scaled_values = [&](const HostTensor& values, const HostTensor& scales) {
    std::vector<float> all(values.rows() * k);
    for (int i = 0; i < std::ssize(all); ++i)
      all[i] = static_cast<float>(values(i / k, i % k) * scales(i / k, i % k / 128));
    return all;
  };
  const std::vector<float> left = scaled_values(a, a_scales);
  const std::vector<float> right = scaled_values(b, b_scales);
  for (int i = 0; i < groups * m * n; ++i) {
    const int group = i / n / m;
    const float* const row = &left[std::size_t{1} * (i / n % m) * k];
    const float* const column = &right[std::size_t{1} * (i % n) * k];
    float sum = format.options.store == kAtomicAdd ? 99 : 0;
    for (int at = group == 0 ? 0 : offsets[group - 1]; at < offsets[group]; ++at) sum += row[at] * column[at];
    sums(i / n, i % n) = sum;
  }
  sums.Check(preset);
}

}  // namespace quilt::test
