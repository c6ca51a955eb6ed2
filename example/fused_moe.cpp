// A whole mixture-of-experts layer with block-scaled FP8 weights, checked against plain loops.

#include <quilt/quilt.hpp>

#include <cmath>
#include <cstdint>
#include <iostream>
#include <vector>

namespace {

using enum quilt::DataType;
constexpr int kTokens = 5;
constexpr int kTopK = 2;
constexpr int kExperts = 3;
constexpr int kHidden = 128;
constexpr int kIntermediate = 128;
constexpr float kScale = 1.0F / 16;  // of every block of weights

// Each has the experts' rows one after another.
struct Tensors {
  quilt::HostTensor x;
  quilt::HostTensor w13;
  quilt::HostTensor w2;
  std::vector<std::int32_t> topk_ids = {0, 2, 1, 0, 2, -1, 2, 1, -1, -1};
  std::vector<float> topk_weights = {0.7F, 0.3F, 0.6F, 0.4F, 1, 0, 0.5F, 0.5F, 0, 0};
};

template <quilt::Target T>
quilt::Status RunLayer(const Tensors& host, quilt::HostTensor& result) {
  using Layer = quilt::FusedMoe<T, quilt::Bf16, quilt::Fp8<T>, quilt::ScaleBlock{.rows = 128, .k = 128}>;
  using Buffer = quilt::DeviceBuffer<T>;
  const Buffer x(host.x);
  const Buffer out(result);
  const Buffer ids(host.topk_ids);
  const Buffer weights(host.topk_weights);
  const Buffer w13(host.w13);
  const Buffer w2(host.w2);
  const Buffer scales(std::vector<float>(std::size_t{2} * kExperts, kScale));

  const quilt::FusedMoeArgs args{x.data(),
                                 out.data(),
                                 quilt::Routing{ids.data(), weights.template data<float>(), kTokens, kTopK, kExperts},
                                 kHidden,
                                 kIntermediate,
                                 quilt::ExpertWeights{.values = w13.data(), .scales = scales.data()},
                                 quilt::ExpertWeights{.values = w2.data(), .scales = scales.data()}};
  const Buffer workspace(Layer::GetWorkSpaceSize(args));  // it may hold anything, and serves fewer tokens too
  QUILT_TRY(Layer::Launch(args, workspace));
  out.Read(result);
  return {};
}

std::vector<double> Expected(const Tensors& host, int token) {
  std::vector<double> row(kHidden);
  for (int slot = token * kTopK; slot < (token + 1) * kTopK; ++slot) {
    const std::int64_t expert = host.topk_ids[slot];
    for (int i = 0; expert >= 0 && i < kIntermediate; ++i) {
      double gate = 0;
      double up = 0;
      for (int k = 0; k < kHidden; ++k) {
        gate += kScale * host.w13(2 * expert * kIntermediate + i, k) * host.x(token, k);
        up += kScale * host.w13((2 * expert + 1) * kIntermediate + i, k) * host.x(token, k);
      }
      const double activated = host.topk_weights[slot] * gate / (1 + std::exp(-gate)) * up;
      for (int n = 0; n < kHidden; ++n) row[n] += kScale * host.w2(expert * kHidden + n, i) * activated;
    }
  }
  return row;
}

template <quilt::Target T>
quilt::Status Run() {
  constexpr quilt::DataType kFp8 = quilt::kDataTypeOf<quilt::Fp8<T>>;
  const Tensors host{quilt::HostTensor(kBf16, kTokens, kHidden).FillUniform(-1, 1, 1),
                     quilt::HostTensor(kFp8, std::int64_t{2} * kExperts * kIntermediate, kHidden).FillUniform(-4, 4, 2),
                     quilt::HostTensor(kFp8, std::int64_t{kExperts} * kHidden, kIntermediate).FillUniform(-4, 4, 3)};
  quilt::HostTensor result(kBf16, kTokens, kHidden);
  QUILT_TRY(RunLayer<T>(host, result));
  for (int token = 0; token < kTokens; ++token) {
    const std::vector<double> expected = Expected(host, token);
    double error = 0;
    double size = 0;
    for (int n = 0; n < kHidden; ++n) {
      error = std::hypot(error, result(token, n) - expected[n]);
      size = std::hypot(size, expected[n]);
    }
    // The activations are rounded to FP8 twice.
    if (!(error <= 0.08 * size)) return {quilt::StatusCode::kMismatch, "a token's result is wrong"};
  }
  return {};
}

}  // namespace

int main() {
  const quilt::Status status = quilt::WithDeviceTarget<QUILT_EXAMPLE_TARGETS>([]<class T>(T) { return Run<T>(); });
  std::cout << (status ? "verified" : status.message()) << '\n';
  return status ? 0 : 1;
}
