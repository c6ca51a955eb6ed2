// One kernel for one target, behind the Python package's C ABI. pipelines.py defines the macros.
#include "call.hpp"

using T = QUILT_BENCH_TARGET;
using Input = QUILT_BENCH_INPUT;
using Problem =
    quilt::GemmProblem<T, Input, Input, quilt::Bf16, quilt::TileShape{{QUILT_BENCH_BLOCK}, {QUILT_BENCH_WAVES}}>;
using Kernel =
    quilt::QuantGroupedGemmKernel<quilt::TicketTilePartitioner<Problem>, quilt::QUILT_BENCH_PIPELINE<Problem>,
                                  quilt::CShuffleEpilogue<Problem>, quilt::QuantType::QUILT_BENCH_QUANT>;

struct Gemm : Kernel {
  static quilt::Status Launch(const quilt::StackedGemmHostArgs& stack, quilt::Workspace workspace,
                              Target::Stream stream) {
    return quilt::Launch<Kernel>(stack, workspace, stream);
  }
};

QUILT_EXPORT(run, SizeOrLaunch<T, Gemm>)
