// Composes a kernel, and multiplies two experts in one launch.
#include <quilt/quilt.hpp>

#include <algorithm>
#include <iostream>
#include <vector>

#if defined(__HIP__)
using Gpu = quilt::Gfx942;
#elif defined(__CUDACC__)
using Gpu = quilt::Sm90;
#else
using Gpu = quilt::Simulated<quilt::Gfx942>;
#endif

template <quilt::Target T>
using Problem = quilt::GemmProblem<T, quilt::Fp8<T>, quilt::Fp8<T>, quilt::Bf16,
                                   quilt::TileShape{.block = {128, 128, 128}, .waves = {2, 2, 1}}>;

template <quilt::Target T>
using Kernel = quilt::QuantGroupedGemmKernel<quilt::GemmSpatiallyLocalTilePartitioner<Problem<T>>,
                                             quilt::CompV3Pipeline<Problem<T>>, quilt::CShuffleEpilogue<Problem<T>>,
                                             quilt::QuantType::ABQuantGrouped>;

int main() {
  using Buffer = quilt::DeviceBuffer<Gpu>;
  constexpr int kRows = 200;
  constexpr int kN = 128;
  constexpr int kK = 256;
  const Buffer a(std::vector(kRows * kK, quilt::Fp8<Gpu>(1)));
  const Buffer b(std::vector(kN * kK, quilt::Fp8<Gpu>(2)));
  const Buffer scales(std::vector(kRows * kK / 128, 0.5F));
  const Buffer e(kRows * kN * sizeof(quilt::Bf16));

  std::vector<quilt::QuantGroupedGemmHostArgs> groups;
  for (const auto& [first, rows] : {std::pair(0, 170), std::pair(170, 30)}) {
    groups.push_back(quilt::QuantGroupedGemmHostArgs{.a_ptr = a.data<quilt::Fp8<Gpu>>() + first * kK,
                                                     .b_ptr = b.data(),
                                                     .e_ptr = e.data<quilt::Bf16>() + first * kN,
                                                     .aq_ptr = scales.data(),
                                                     .bq_ptr = scales.data(),
                                                     .M = rows,
                                                     .N = kN,
                                                     .K = kK});
  }
  const Buffer workspace(Kernel<Gpu>::GetWorkSpaceSize(groups));
  if (const quilt::Status status = quilt::Launch<Kernel<Gpu>>(groups, workspace); !status) {
    std::cerr << status << '\n';
    return 1;
  }

  std::vector<quilt::Bf16> result(kRows * kN);
  e.Read(result);
  const bool right = std::ranges::all_of(result, [](quilt::Bf16 x) { return static_cast<float>(x) == 128; });
  std::cout << (right ? "verified" : "wrong") << '\n';
  return right ? 0 : 1;
}
