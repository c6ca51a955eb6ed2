// The library behind grouped_gemm. quilt_gemm/_gemm_plan.py mirrors these structs.
#pragma once

#include "entry.hpp"

namespace quilt_python {

template <class T, class A, class B, class C, quilt::ScaleBlock kAScales, quilt::ScaleBlock kBScales>
struct GroupedGemm {
  using Gemm = quilt::TunedGemm<T, A, B, C, quilt::QuantType{kAScales, kBScales}>;

  struct Call {
    Strides a, b, a_scale, b_scale, out;
    std::int64_t groups, m, n, k, order_length, scale_block, scale_type;
    std::int64_t k_batch, expected_rows, batch_invariant, clear_unused_rows;
    const char* preset;
  };
  struct Addresses {
    Context<T> context;
    void* out;
    const void *a, *a_scale;
    const std::int32_t *offsets, *counts;
    const void *b, *b_scale, *zero_points;
    const std::int32_t* order;
    const float* factors;
  };

  template <int kFile, int kFiles>
  static void Compile() {
    CompilePresets<Gemm, kFile, kFiles>();
  }

  static std::string Presets() { return DescribePresets<T, Gemm>(); }

  static std::size_t WorkspaceBytes(const Call& call, const Addresses& at) {
    return ReorderedBytes(call, at) + Gemm::GetWorkSpaceSize(Reordered(call, at));
  }

  static quilt::Status Launch(const Call& call, const Addresses& at) {
    const quilt::Workspace whole = at.context.workspace;
    if constexpr (std::is_same_v<B, quilt::Int4> && sizeof(A) == 2) {
      if (call.order_length != 0)
        QUILT_TRY(quilt::ReorderA<T>(ArgsOf(call, at), at.order, call.order_length, whole.data, at.context.stream));
    }
    const std::size_t skipped = ReorderedBytes(call, at);
    return Gemm::Launch(
        Reordered(call, at), {static_cast<std::byte*>(whole.data) + skipped, whole.bytes - skipped}, at.context.stream,
        quilt::TuningOptions{call.expected_rows, call.preset, {}, call.batch_invariant != 0, &measured});
  }

 private:
  // With act-order, a sorted copy of A comes first in the workspace.
  static std::size_t ReorderedBytes(const Call& call, const Addresses& at) {
    return quilt::detail::RoundUp((at.offsets != nullptr ? 1 : call.groups) * call.m * call.order_length * sizeof(A),
                                  256);
  }
  static quilt::StackedGemmHostArgs Reordered(const Call& call, const Addresses& at) {
    quilt::StackedGemmHostArgs stack = ArgsOf(call, at);
    if (call.order_length == 0) return stack;
    stack.gemm.a_ptr = at.context.workspace.data;
    stack.gemm.K = stack.gemm.stride_A = call.order_length;
    stack.group_stride_A.reset();
    return stack;
  }

  static quilt::StackedGemmHostArgs ArgsOf(const Call& call, const Addresses& at) {
    using quilt::Layout;
    return {.gemm = {.a_ptr = at.a,
                     .b_ptr = at.b,
                     .e_ptr = at.out,
                     .aq_ptr = at.a_scale,
                     .bq_ptr = at.b_scale,
                     .k_batch = call.k_batch,
                     .M = call.m,
                     .N = call.n,
                     .K = call.k,
                     .stride_A = call.a.stride,
                     .stride_B = call.b.stride,
                     .stride_E = call.out.stride,
                     .stride_AQ = call.a_scale.stride,
                     .stride_BQ = call.b_scale.stride,
                     .layout_AQ = call.a_scale.transposed != 0 ? Layout::kColumnMajor : Layout::kRowMajor,
                     .layout_BQ = call.b_scale.transposed != 0 ? Layout::kRowMajor : Layout::kColumnMajor,
                     .bz_ptr = at.zero_points,
                     .block_BQ = BlockOf(call.scale_block, call.scale_type),
                     .bg_ptr = at.factors},
            .group_count = call.groups,
            .offsets = at.offsets,
            .counts = at.counts,
            .group_stride_A = call.a.group_stride,
            .group_stride_B = call.b.group_stride,
            .group_stride_E = call.out.group_stride,
            .group_stride_AQ = call.a_scale.group_stride,
            .group_stride_BQ = call.b_scale.group_stride,
            .clear_unused_rows = call.clear_unused_rows != 0};
  }
};

}  // namespace quilt_python
