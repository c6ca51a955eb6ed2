// A kernel writes the descriptors of groups whose rows only the device knows, and the GEMM then reads them.
#include <algorithm>
#include <iostream>
#include <vector>

#include "demo.hpp"

namespace {

using demo::Gpu, demo::kK, demo::kM, demo::kN;
using Kernel = quilt::GemmKernel<quilt::GemmTile1DPartitioner<demo::Problem>, quilt::CompV3Pipeline<demo::Problem>,
                                 quilt::CShuffleEpilogue<demo::Problem>>;
using Descriptor = quilt::QuantGemmTransKernelArg;

// Strides stay 0, which asks for the packed ones here as it does on the host.
QUILT_GLOBAL(1)
void Describe(const int* rows, int groups, const quilt::Fp16* a, const quilt::Fp16* b, float* e, Descriptor* to) {
  for (int g = 0; g < groups; ++g) {
    to[g] = Descriptor{{.a_ptr = a, .b_ptr = b, .e_ptr = e, .M = rows[g], .N = kN, .K = kK}};
    a += rows[g] * kK;
    e += rows[g] * kN;
  }
}

QUILT_GLOBAL(Kernel::kBlockSize)
void Multiply(const void* descriptors, int groups) { Kernel{}(descriptors, groups); }

quilt::Status Run(std::vector<float>& e) {
  QUILT_TRY(Gpu::CheckDevice());
  const demo::Buffer rows(std::vector{kM - 9, 0, 9});
  const demo::Buffer ones(std::vector(std::max(kM, kN) * kK, quilt::Fp16(1)));
  const demo::Buffer device_e(e);
  const demo::Buffer workspace(std::vector<std::byte>(Kernel::GetWorkSpaceSize(3)));
  QUILT_TRY(quilt::LaunchKernel<Gpu>(Describe, 1, 1, {}, rows.data<int>(), 3, ones.data<quilt::Fp16>(),
                                     ones.data<quilt::Fp16>(), device_e.data<float>(), workspace.data<Descriptor>()));
  QUILT_TRY(quilt::LaunchKernel<Gpu>(Multiply, 8, Kernel::BlockSize(), {}, workspace.data(), 3));
  device_e.Read(e);
  return {};
}

}  // namespace

int main() {
  std::vector<float> e(kM * kN);
  const quilt::Status status = Run(e);
  const bool right = std::ranges::count(e, kK) == kM * kN;
  std::cout << (!status ? status.message() : right ? "verified" : "wrong") << '\n';
  return right ? 0 : 1;
}
