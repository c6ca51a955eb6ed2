// Reads compute units, N, K and each group's rows. For three kinds of numbers it prints the preset that TunedGemm
// chooses, and the rows that this multiplies for each real one.
#include <quilt/target/amdgpu/targets.hpp>
#include <quilt/tuning/tuned_gemm.hpp>

#include <algorithm>
#include <iostream>
#include <iterator>
#include <numeric>
#include <vector>

namespace quilt::detail {
namespace {

using T = QUILT_ISA_TARGET;

template <class Element, QuantType kQuant>
void Print(const StackedGemmHostArgs& stack, const std::vector<int>& groups, int compute_units) {
  constexpr GemmFormat kFormat = {kDataTypeOf<Element>, kDataTypeOf<Element>, DataType::kBf16, kQuant};
  const Preset preset =
      std::ranges::min(NamedPresets<T, Element, Element, kQuant, Use::kPlain>(), {},
                       [&](const Preset& each) { return Cost<T>(each, kFormat, WorkloadOf(stack, 0), compute_units); });
  const TileRows tiles = RowsOf(preset.shape);
  double multiplied = 0;
  for (const int rows : groups) {
    for (int tile = 0; tile < CeilDiv(rows, tiles.most); ++tile)
      multiplied += tiles.HeightFor(tiles.Of(tile, rows).count);
  }
  std::cout << preset.name << ' ' << multiplied / static_cast<double>(stack.gemm.M) << '\n';
}

}  // namespace
}  // namespace quilt::detail

int main() {
  using namespace quilt;  // NOLINT(google-build-using-namespace)
  int compute_units = 0;
  StackedGemmHostArgs stack;
  std::cin >> compute_units >> stack.gemm.N >> stack.gemm.K;
  const std::vector<int> groups(std::istream_iterator<int>(std::cin), {});
  stack.gemm.M = std::reduce(groups.begin(), groups.end());
  stack.group_count = std::ssize(groups);
  stack.offsets = groups.data();  // the choice does not read them
  detail::Print<Fp8<detail::T>, QuantType::ABQuantGrouped>(stack, groups, compute_units);
  detail::Print<Fp8<detail::T>, QuantType::RowColQuant>(stack, groups, compute_units);
  detail::Print<Bf16, QuantType::NoQuant>(stack, groups, compute_units);
}
