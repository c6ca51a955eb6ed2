// A valid kernel, which each test breaks by defining some of these macros.
#include <quilt/quilt.hpp>

#ifndef TARGET
#define TARGET Simulated<Gfx942>
#endif
#ifndef A_TYPE
#define A_TYPE Fp8<TARGET>
#endif
#ifndef B_TYPE
#define B_TYPE Fp8<TARGET>
#endif
#ifndef C_TYPE
#define C_TYPE Bf16
#endif
#ifndef BLOCK
#define BLOCK 128, 128, 128
#endif
#ifndef WAVES
#define WAVES 2, 2, 1
#endif
#ifndef HEIGHTS
#define HEIGHTS
#endif
#ifndef OPTIONS
#define OPTIONS
#endif
#ifndef PIPELINE
#define PIPELINE CompV3Pipeline
#endif
#ifndef PARTITIONER
#define PARTITIONER GemmTile1DPartitioner
#endif
#ifndef EPILOGUE
#define EPILOGUE CShuffleEpilogue<Problem>
#endif
#ifndef QUANT
#define QUANT QuantType::ABQuantGrouped
#endif

namespace quilt {

template <class Problem>
struct NoOrder : TileGrid<Problem> {
  using TileGrid<Problem>::TileGrid;
};
template <class Problem>
struct NoLoop : PipelineBase<Problem, NoLoop<Problem>> {};
template <class Problem>
struct NoBase {};
struct NoResult {
  void operator()(float /*c*/) const {}
};
struct NoValues {
  static constexpr DataType kStorage = DataType::kFp4;
  static constexpr ScaleBlock kScales = {1, 32};
};
struct Thirds : NoValues {
  static constexpr float Value(unsigned code) { return static_cast<float>(code) / 3; }
};

using Problem = GemmProblem<TARGET, A_TYPE, B_TYPE, C_TYPE,
                            TileShape{.block = {BLOCK}, .waves = {WAVES}, .heights = {HEIGHTS}}, GemmOptions{OPTIONS}>;
constexpr QuantType kQuant = QUANT;
using Kernel = QuantGroupedGemmKernel<PARTITIONER<Problem>, PIPELINE<Problem>, EPILOGUE, kQuant>;

Status Start(std::span<const QuantGroupedGemmHostArgs> groups) { return Launch<Kernel>(groups, {}); }

}  // namespace quilt
