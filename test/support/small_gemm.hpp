// Runs one GEMM of small integers, for tests of parts that are written outside the library.
#pragma once

#include <gtest/gtest.h>

#include "support/platform.hpp"

namespace quilt::test {

struct SmallGemm {
  static constexpr int kM = 19;
  static constexpr int kN = 72;
  static constexpr int kK = 256;

  SmallGemm(DataType a_type, DataType b_type, DataType e_type = DataType::kFloat32)
      : a(HostTensor(a_type, kM, kK).FillIntegers(-4, 4, 1)),
        b(HostTensor(b_type, kK, kN, Layout::kColumnMajor).FillIntegers(-4, 4, 2)),
        e(e_type, kM, kN) {}

  // `group` gives all but A, B, E and their sizes.
  template <class Kernel>
  Status Run(QuantGroupedGemmHostArgs group = {}) {
    const Buffer device_a(a);
    const Buffer device_b(b);
    const Buffer device_e(e);
    group.a_ptr = device_a.data();
    group.b_ptr = device_b.data();
    group.e_ptr = device_e.data();
    group.M = kM;
    group.N = kN;
    group.K = kK;
    const Buffer workspace(Kernel::GetWorkSpaceSize(StackedGemmHostArgs{group}));
    const Status status = Launch<Kernel>(StackedGemmHostArgs{group}, workspace);
    device_e.Read(e);
    return status;
  }

  template <class Expected>
  ::testing::AssertionResult Gave(const Expected& expected) const {
    for (int m = 0; m < kM; ++m) {
      for (int n = 0; n < kN; ++n) {
        if (e(m, n) != expected(m, n))
          return ::testing::AssertionFailure()
                 << "E[" << m << ", " << n << "] is " << e(m, n) << ", not " << expected(m, n);
      }
    }
    return ::testing::AssertionSuccess();
  }

  HostTensor a, b, e;
};

}  // namespace quilt::test
