// A __global__ function written outside the library, with a whole grouped GEMM inside it.
#include <algorithm>
#include <iostream>
#include <vector>

#include "demo.hpp"

namespace {

using demo::Gpu;
using Problem = quilt::GemmProblem<Gpu, quilt::Fp16, quilt::Fp16, float,
                                   quilt::TileShape{.block = {64, 64, 64}, .waves = {2, 2, 1}},
                                   quilt::GemmOptions{.split_k = false}>;
using Kernel = quilt::QuantGroupedGemmKernel<quilt::TicketTilePartitioner<Problem>, quilt::CompV4Pipeline<Problem>,
                                             quilt::CShuffleEpilogue<Problem>, quilt::QuantType::NoQuant>;

QUILT_GLOBAL(Kernel::kBlockSize)
void Mine(const void* workspace, int group_count) { Kernel{}(workspace, group_count); }

quilt::Status Multiply(const std::vector<quilt::QuantGroupedGemmHostArgs>& groups, Gpu::Stream stream) {
  QUILT_TRY(Gpu::CheckDevice());
  const quilt::DeviceBuffer<Gpu> workspace(Kernel::GetWorkSpaceSize(groups));
  QUILT_TRY(Kernel::Prepare(groups, workspace, stream));
  QUILT_TRY(quilt::LaunchKernel<Gpu>(Mine, Kernel::GridSize(groups), Kernel::BlockSize(), stream, workspace.data(),
                                     static_cast<int>(groups.size())));
  return Gpu::Synchronize(stream);
}

}  // namespace

int main() {
  using demo::kK, demo::kM, demo::kN;
  const demo::Buffer ones(std::vector(std::max(kM, kN) * kK, quilt::Fp16(1)));
  std::vector<float> e(kM * kN);
  const demo::Buffer device_e(e);
  const quilt::Status status =
      Multiply({{.a_ptr = ones.data(), .b_ptr = ones.data(), .e_ptr = device_e.data(), .M = kM, .N = kN, .K = kK}}, {});
  device_e.Read(e);
  const bool right = std::ranges::count(e, kK) == kM * kN;
  std::cout << (!status ? status.message() : right ? "verified" : "wrong") << '\n';
  return right ? 0 : 1;
}
