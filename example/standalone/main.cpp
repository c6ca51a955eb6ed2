// Multiplies the rows of three experts in one launch, and checks each against the reference.
#include <quilt/quilt.hpp>

#include <array>
#include <cstdint>
#include <iostream>

namespace {

#ifdef GPU
using Gpu = GPU;
#else
using Gpu = quilt::Simulated<quilt::Gfx942>;
#endif

using Problem = quilt::GemmProblem<Gpu, quilt::Fp16, quilt::Fp16, float,
                                   quilt::TileShape{.block = {64, 64, 64}, .waves = {2, 2, 1}}>;
using Kernel = quilt::GemmKernel<quilt::GemmSpatiallyLocalTilePartitioner<Problem>, quilt::CompV3Pipeline<Problem>,
                                 quilt::CShuffleEpilogue<Problem>>;

quilt::Status Run() {
  using Buffer = quilt::DeviceBuffer<Gpu>;
  constexpr std::array<std::int32_t, 3> kEnds = {70, 70, 100};
  constexpr std::int64_t kN = 96;
  constexpr std::int64_t kK = 128;
  const auto a = quilt::HostTensor(quilt::DataType::kFp16, kEnds.back(), kK).FillIntegers(-4, 4, 1);
  const auto b =
      quilt::HostTensor(quilt::DataType::kFp16, kK, 3 * kN, quilt::Layout::kColumnMajor).FillIntegers(-4, 4, 2);
  quilt::HostTensor e(quilt::DataType::kFloat32, kEnds.back(), kN);

  QUILT_TRY(Gpu::CheckDevice());
  const Buffer device_a(a);
  const Buffer device_b(b);
  const Buffer device_e(e);
  const Buffer ends(kEnds);
  const quilt::StackedGemmHostArgs experts{.gemm = {.a_ptr = device_a.data(),
                                                    .b_ptr = device_b.data(),
                                                    .e_ptr = device_e.data(),
                                                    .M = a.rows(),
                                                    .N = kN,
                                                    .K = kK},
                                           .group_count = 3,
                                           .offsets = ends.data<std::int32_t>()};
  const Buffer workspace(Kernel::GetWorkSpaceSize(experts));
  QUILT_TRY(quilt::Launch<Kernel>(experts, workspace));
  device_e.Read(e);

  const quilt::ReferenceGemm by_every_expert(a, b);
  for (std::int64_t i = 0; i < e.rows() * kN; ++i) {
    const std::int64_t row = i / kN;
    const std::int64_t expert = row < kEnds[0] ? 0 : 2;
    if (e(row, i % kN) != by_every_expert(row, expert * kN + i % kN)) return {quilt::StatusCode::kMismatch, "wrong"};
  }
  return {};
}

}  // namespace

int main() {
  const quilt::Status status = Run();
  std::cout << (status ? "verified " + Kernel::GetName() : status.message()) << '\n';
  return status ? 0 : 1;
}
