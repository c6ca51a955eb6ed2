// The library behind weight_gradient. quilt_gemm/_weight_gradient.py mirrors these structs.
#pragma once

#include "entry.hpp"

namespace quilt_python {

template <class T, class Operand, class C, quilt::ScaleBlock kScales, quilt::StoreMode kStore>
struct WeightGradient {
  using Gemm = quilt::RaggedGemm<T, Operand, Operand, C, quilt::QuantType{kScales, kScales}, kStore>;

  struct Call {
    Strides out;
    std::int64_t groups, m, n, k, a_stride, b_stride;
  };
  struct Addresses {
    Context<T> context;
    void* out;
    const void *a, *a_scale, *b, *b_scale;
    const std::int32_t* offsets;
  };

  template <int kFile, int kFiles>
  static void Compile() {
    CompilePresets<Gemm, kFile, kFiles>();
  }

  static std::string Presets() { return DescribePresets<T, Gemm>(); }

  static std::size_t WorkspaceBytes(const Call& call, const Addresses& at) {
    return Gemm::GetWorkSpaceSize(ArgsOf(call, at));
  }

  static quilt::Status Launch(const Call& call, const Addresses& at) {
    return Gemm::Launch(ArgsOf(call, at), at.context.workspace, at.context.stream);
  }

 private:
  static quilt::StackedGemmHostArgs ArgsOf(const Call& call, const Addresses& at) {
    return {.gemm = {.a_ptr = at.a,
                     .b_ptr = at.b,
                     .e_ptr = at.out,
                     .aq_ptr = at.a_scale,
                     .bq_ptr = at.b_scale,
                     .M = call.m,
                     .N = call.n,
                     .K = call.k,
                     .stride_A = call.a_stride,
                     .stride_B = call.b_stride,
                     .stride_E = call.out.stride},
            .group_count = call.groups,
            .offsets = at.offsets,
            .group_stride_E = call.out.group_stride,
            .ragged_k = true};
  }
};

}  // namespace quilt_python
