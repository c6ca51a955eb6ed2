// What the examples of custom parts share: a problem, and a check of one GEMM.
#pragma once

#include <quilt/quilt.hpp>

#include <cstdint>
#include <iostream>

namespace demo {

using Gpu = QUILT_EXAMPLE_TARGET;
using Buffer = quilt::DeviceBuffer<Gpu>;
using Problem = quilt::GemmProblem<Gpu, quilt::Fp16, quilt::Fp16, float,
                                   quilt::TileShape{.block = {64, 64, 64}, .waves = {2, 2, 1}}>;

inline constexpr int kM = 150;
inline constexpr int kN = 200;
inline constexpr int kK = 96;

// Multiplies small integers, and compares element (m, n) with expected(product, m, n). Returns an exit status.
template <class Kernel, class Expected>
int Verify(Expected expected, const quilt::ExtraTensor& extra = {}, const quilt::OperationState& operation = {}) {
  const auto a = quilt::HostTensor(quilt::DataType::kFp16, kM, kK).FillIntegers(-4, 4, 1);
  const auto b = quilt::HostTensor(quilt::DataType::kFp16, kK, kN, quilt::Layout::kColumnMajor).FillIntegers(-4, 4, 2);
  quilt::HostTensor e(quilt::DataType::kFloat32, kM, kN);
  const Buffer device_a(a);
  const Buffer device_b(b);
  const Buffer device_e(e);
  const quilt::GemmHostArgs args{.a_ptr = device_a.data(),
                                 .b_ptr = device_b.data(),
                                 .e_ptr = device_e.data(),
                                 .M = kM,
                                 .N = kN,
                                 .K = kK,
                                 .extras = {extra},
                                 .operation = operation};
  const Buffer workspace(Kernel::GetWorkSpaceSize(args));
  if (const quilt::Status status = quilt::Launch<Kernel>(args, workspace); !status) {
    std::cerr << status << '\n';
    return 1;
  }

  device_e.Read(e);
  const quilt::ReferenceGemm product(a, b);
  int wrong = 0;
  for (int m = 0; m < kM; ++m) {
    for (int n = 0; n < kN; ++n) wrong += e(m, n) == expected(product(m, n), m, n) ? 0 : 1;
  }
  std::cout << (wrong == 0 ? "verified" : "wrong") << '\n';
  return wrong == 0 ? 0 : 1;
}

}  // namespace demo
