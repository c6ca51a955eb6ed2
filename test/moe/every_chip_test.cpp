// The block-scaled layer matches a reference on every chip, with the presets for few tokens and for many.
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "support/config.hpp"
#include "support/platform.hpp"

namespace quilt::test {
namespace {

constexpr int kExperts = 3;

struct Weights {
  Weights(DataType type, int n, int k, std::uint32_t seed)
      : rows(n),
        values(HostTensor(type, kExperts * n, k).FillUniform(-2, 2, seed)),
        scales(HostTensor(kFloat32, kExperts * n / 128, k / 128).FillUniform(0.02, 0.2, seed + 1)) {}

  std::vector<double> Times(int expert, const std::vector<double>& x) const {
    std::vector<double> y(rows);
    for (int n = 0; n < rows; ++n) {
      const int row = expert * rows + n;
      for (int k = 0; k < std::ssize(x); ++k) y[n] += values(row, k) * scales(row / 128, k / 128) * x[k];
    }
    return y;
  }

  int rows;
  HostTensor values;
  HostTensor scales;
};

struct Layer {
  DataType fp8;
  std::size_t (*workspace_size)(const FusedMoeArgs&);
  Status (*launch)(FusedMoeArgs, Workspace, Stream, const TuningOptions&);
};

void MatchesTheReference(const Layer& layer, int tokens, int hidden, int width, const TuningOptions& options) {
  const auto& [fp8, workspace_size, launch] = layer;
  const Weights w13(fp8, 2 * width, hidden, 1);
  const Weights w2(fp8, hidden, width, 3);
  const auto x = HostTensor(kBf16, tokens, hidden).FillUniform(-1, 1, 5);
  const auto ids = HostTensor(kInt32, tokens, 2).FillIntegers(-1, kExperts - 1, 6);
  const auto weights = HostTensor(kFloat32, tokens, 2).FillUniform(0.2, 1, 7);
  std::vector expected(tokens, std::vector<double>(hidden));
  for (int slot = 0; slot < 2 * tokens; ++slot) {
    const int expert = static_cast<int>(ids(slot / 2, slot % 2));
    if (expert < 0) continue;
    std::vector<double> row(hidden);
    for (int k = 0; k < hidden; ++k) row[k] = x(slot / 2, k);
    row = w13.Times(expert, row);
    for (int i = 0; i < width; ++i) row[i] *= row[width + i] / (1 + std::exp(-row[i]));
    row.resize(width);
    row = w2.Times(expert, row);
    for (int n = 0; n < hidden; ++n) expected[slot / 2][n] += weights(slot / 2, slot % 2) * row[n];
  }

  std::vector<Buffer> inputs;
  const auto upload = [&](const HostTensor& tensor) { return inputs.emplace_back(tensor).data(); };
  FusedMoeArgs args{upload(x),
                    nullptr,
                    {upload(ids), static_cast<float*>(upload(weights)), tokens, 2, kExperts},
                    hidden,
                    width,
                    {upload(w13.values), upload(w13.scales)},
                    {upload(w2.values), upload(w2.scales)}};
  HostTensor out(kBf16, tokens, hidden);
  const Buffer device_out(out);
  const Buffer workspace(std::vector<std::uint8_t>(workspace_size(args), 0xFF));
  args.out = device_out.data();
  ASSERT_TRUE(launch(args, workspace, {}, options));
  device_out.Read(out);
  for (int token = 0; token < tokens; ++token) {
    double error = 0;
    double size = 0;
    for (int n = 0; n < hidden; ++n) {
      error += std::pow(out(token, n) - expected[token][n], 2);
      size += std::pow(expected[token][n], 2);
    }
    // x and the activations are each rounded to FP8's three bits, and the gate multiplies two such errors.
    ASSERT_LE(std::sqrt(error), 0.1 * std::sqrt(size)) << "token " << token << ", preset " << options.preset;
  }
}

template <class... Chips>
::testing::Types<Chips...> TypesOf(std::tuple<Chips...>);

template <class T>
class EveryChip : public ::testing::Test {};
using Chips = decltype(TypesOf(Targets{}));
TYPED_TEST_SUITE(EveryChip, Chips);

TYPED_TEST(EveryChip, RunsTheLayer) {
  if (const Status status = TypeParam::CheckDevice(); !status) GTEST_SKIP() << status;
  using Moe = FusedMoe<TypeParam, Bf16, Fp8Weights<Fp8<TypeParam>>>;
  const Layer layer{kDataTypeOf<Fp8<TypeParam>>, Moe::GetWorkSpaceSize, Moe::Launch};
  // With two workgroups, a kernel that draws tickets needs them.
  for (const char* preset : {"prefill", TypeParam::kHasTma ? "general" : "decode", ""})
    MatchesTheReference(layer, 40, 256, 128, {.preset = preset, .launch = {.max_workgroups = 2}});
  // Stream-K cuts first one product and then the other, with the counters that the prologue cleared.
  const TuningOptions streaming{.preset = TypeParam::kHasTma ? "skinny" : "decode"};
  MatchesTheReference(layer, 2, 2048, 128, streaming);
  if (TypeParam::kHasTma) MatchesTheReference(layer, 1, 128, 2048, streaming);
}

}  // namespace
}  // namespace quilt::test
