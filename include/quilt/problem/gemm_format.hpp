// GemmFormat says what a kernel computes, as a value. Every kernel has its own in kFormat.
#pragma once

#include "quilt/problem/gemm_problem.hpp"
#include "quilt/problem/host_args.hpp"

namespace quilt {

struct GemmFormat {
  DataType a;
  DataType b;
  DataType c;
  QuantType quant{};
  GemmOptions options{};
  std::array<int, kMaxExtraTensors> extra_bytes{};  // an element's size for each extra tensor in use
  bool fused = false;                               // whether the epilogue reads a group's `fusion`
  DataType bias = DataType::kFloat32;
  bool zero_points = false;  // a group may bring bz_ptr and its own block_BQ
  int operation_size = 0;
  bool needs_operation = false;  // it has members with no defaults
};

}  // namespace quilt
