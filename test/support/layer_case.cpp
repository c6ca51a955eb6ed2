#include "support/layer_case.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace quilt::test {
namespace {

constexpr int kExperts = 3;

struct Weights {
  Weights(const Layer& layer, int n, int k, std::uint32_t seed)
      : rows(n),
        block(layer.quant.b),
        values(HostTensor(layer.weight, kExperts * n, k).FillUniform(-2, 2, seed)),
        scales(HostTensor(block.type, kExperts * n / block.rows, k / block.k).FillUniform(0.02, 0.2, seed + 1)) {}

  // The result is rounded to bf16.
  std::vector<double> Times(int expert, const std::vector<double>& x) const {
    std::vector<double> y(rows);
    for (int n = 0; n < rows; ++n) {
      const int row = expert * rows + n;
      for (int k = 0; k < std::ssize(x); ++k) y[n] += values(row, k) * scales(row / block.rows, k / block.k) * x[k];
      y[n] = static_cast<float>(Bf16(static_cast<float>(y[n])));
    }
    return y;
  }

  HostTensor Stored(bool preshuffled) const {
    if (!preshuffled) return values;
    return PreshuffleB(
        HostTensor(values.type(), values.columns(), values.rows()).Fill([&](auto k, auto n) { return values(n, k); }));
  }

  int rows;
  ScaleBlock block;
  HostTensor values;
  HostTensor scales;
};

std::vector<double> Quantized(const Layer& layer, std::vector<double> row) {
  if (!layer.quant.a.Exists()) return row;
  const int block = layer.quant.a.k;
  const float largest = layer.input == kFp4 ? 6 : layer.input == kInt8 ? 127 : layer.input == kFp8Fnuz ? 240 : 448;
  HostTensor narrow(layer.input, 1, block);
  for (int first = 0; first < std::ssize(row); first += block) {
    float size = 0;
    for (int k = 0; k < block; ++k) size = std::max(size, std::abs(static_cast<float>(row[first + k])));
    const float scale =
        layer.quant.a.type == kE8m0 ? std::exp2(std::ceil(std::log2(size / largest))) : size * (1 / largest);
    for (int k = 0; k < block; ++k) {
      narrow.Set(0, k, static_cast<float>(row[first + k]) * (1 / scale));
      row[first + k] = narrow(0, k) * scale;
    }
  }
  return row;
}

}  // namespace

void MatchesTheReference(const Layer& layer, int tokens, int hidden, int width, const TuningOptions& options) {
  const Weights w13(layer, 2 * width, hidden, 1);
  const Weights w2(layer, hidden, width, 3);
  const auto x = HostTensor(kBf16, tokens, hidden).FillUniform(-1, 1, 5);
  const auto ids = HostTensor(kInt32, tokens, 2).FillIntegers(-1, kExperts - 1, 6);
  const auto weights = HostTensor(kFloat32, tokens, 2).FillUniform(0.2, 1, 7);
  std::vector expected(tokens, std::vector<double>(hidden));
  for (int slot = 0; slot < 2 * tokens; ++slot) {
    const int expert = static_cast<int>(ids(slot / 2, slot % 2));
    if (expert < 0) continue;
    std::vector<double> row(hidden);
    for (int k = 0; k < hidden; ++k) row[k] = x(slot / 2, k);
    row = w13.Times(expert, Quantized(layer, row));
    for (int i = 0; i < width; ++i) row[i] *= row[width + i] / (1 + std::exp(-row[i]));
    row.resize(width);
    row = w2.Times(expert, Quantized(layer, row));
    for (int n = 0; n < hidden; ++n) expected[slot / 2][n] += weights(slot / 2, slot % 2) * row[n];
  }

  std::vector<Buffer> inputs;
  const auto upload = [&](const HostTensor& tensor) { return inputs.emplace_back(tensor).data(); };
  FusedMoeArgs args{upload(x),
                    nullptr,
                    {upload(ids), static_cast<float*>(upload(weights)), tokens, 2, kExperts},
                    hidden,
                    width,
                    {upload(w13.Stored(layer.preshuffled)), upload(w13.scales)},
                    {upload(w2.Stored(layer.preshuffled)), upload(w2.scales)}};
  HostTensor out(kBf16, tokens, hidden);
  const Buffer device_out(out);
  const Buffer workspace(std::vector<std::uint8_t>(layer.workspace_size(args), 0xFF));
  args.out = device_out.data();
  ASSERT_EQ(layer.launch(args, workspace, {}, options).message(), "");
  device_out.Read(out);
  for (int token = 0; token < tokens; ++token) {
    double error = 0;
    double size = 0;
    for (int n = 0; n < hidden; ++n) {
      error += std::pow(out(token, n) - expected[token][n], 2);
      size += std::pow(expected[token][n], 2);
    }
    // A value that is close to a tie may round the other way, and more do with a GPU's reciprocal and sums.
    ASSERT_LE(std::sqrt(error), (QUILT_TEST_GPU ? 0.06 : 0.03) * std::sqrt(size))
        << "token " << token << ", preset " << options.preset;
  }
}

}  // namespace quilt::test
