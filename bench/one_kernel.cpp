// One kernel for one target, behind a C function. pipelines.py defines the macros.
#include <quilt/quilt.hpp>

#include <cstdio>

using T = QUILT_BENCH_TARGET;
using Input = QUILT_BENCH_INPUT;
using Problem =
    quilt::GemmProblem<T, Input, Input, quilt::Bf16, quilt::TileShape{{QUILT_BENCH_BLOCK}, {QUILT_BENCH_WAVES}}>;
using Kernel =
    quilt::QuantGroupedGemmKernel<quilt::TicketTilePartitioner<Problem>, quilt::QUILT_BENCH_PIPELINE<Problem>,
                                  quilt::CShuffleEpilogue<Problem>, quilt::QuantType::QUILT_BENCH_QUANT>;

// `at` has A, B, E, the scales of A and B, the offsets and a workspace. `sizes` has the groups, M, N and K.
extern "C" bool quilt_run(void* const* at, const std::int64_t* sizes, std::size_t workspace_bytes, T::Stream stream) {
  const quilt::StackedGemmHostArgs stack{{at[0], at[1], at[2], at[3], at[4], 1, sizes[1], sizes[2], sizes[3]},
                                         sizes[0],
                                         static_cast<std::int32_t*>(at[5])};
  const quilt::Status status = quilt::Launch<Kernel>(stack, {at[6], workspace_bytes}, stream);
  if (!status) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status;
}
