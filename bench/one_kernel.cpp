// One kernel for one target, behind a C function. pipelines.py defines the macros.
#include "run_stack.hpp"

using T = QUILT_BENCH_TARGET;
using Input = QUILT_BENCH_INPUT;
using Problem =
    quilt::GemmProblem<T, Input, Input, quilt::Bf16, quilt::TileShape{{QUILT_BENCH_BLOCK}, {QUILT_BENCH_WAVES}}>;
using Kernel =
    quilt::QuantGroupedGemmKernel<quilt::TicketTilePartitioner<Problem>, quilt::QUILT_BENCH_PIPELINE<Problem>,
                                  quilt::CShuffleEpilogue<Problem>, quilt::QuantType::QUILT_BENCH_QUANT>;

extern "C" bool quilt_run(void* const* at, const std::int64_t* sizes, T::Stream stream) {
  return RunStack(at, sizes,
                  [&](const auto& stack, auto workspace) { return quilt::Launch<Kernel>(stack, workspace, stream); });
}
