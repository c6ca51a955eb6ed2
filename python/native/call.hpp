// The C ABI between the Python package and its kernels. quilt_gemm/_native.py mirrors these structs.
#pragma once

#include <quilt/quilt.hpp>

#include <array>
#include <cstdint>
#include <exception>

namespace quilt_python {

struct Operand {
  void* data;
  std::int64_t stride;
  std::int64_t group_stride;
  std::int64_t transposed;  // for scales: K is not the contiguous dimension
};

struct Call {
  Operand a, b, out, a_scale, b_scale;
  const std::int32_t* offsets;
  const std::int32_t* counts;
  std::int64_t groups, m, n, k, k_batch;
  void* stream;
  void* workspace;  // null asks only for workspace_bytes
  std::int64_t workspace_bytes;
  std::array<char, 1024> message;
};

// `Gemm` has GetWorkSpaceSize and Launch, as quilt::TunedGemm does.
template <class T, class Gemm>
quilt::Status Run(Call& call) {
  using quilt::Layout;
  const quilt::StackedGemmHostArgs stack{
      .gemm = {.a_ptr = call.a.data,
               .b_ptr = call.b.data,
               .e_ptr = call.out.data,
               .aq_ptr = call.a_scale.data,
               .bq_ptr = call.b_scale.data,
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
               .layout_BQ = call.b_scale.transposed != 0 ? Layout::kRowMajor : Layout::kColumnMajor},
      .group_count = call.groups,
      .offsets = call.offsets,
      .counts = call.counts,
      .group_stride_A = call.a.group_stride,
      .group_stride_B = call.b.group_stride,
      .group_stride_E = call.out.group_stride,
      .group_stride_AQ = call.a_scale.group_stride,
      .group_stride_BQ = call.b_scale.group_stride};
  if (call.workspace == nullptr) {
    call.workspace_bytes = static_cast<std::int64_t>(Gemm::GetWorkSpaceSize(stack));
    return {};
  }
  return Gemm::Launch(stack, {call.workspace, static_cast<std::size_t>(call.workspace_bytes)},
                      static_cast<typename T::Stream>(call.stream));
}

// Returns a StatusCode.
inline int Report(quilt::Status (*run)(Call&), Call& call) {
  quilt::Status status;
  try {
    status = run(call);
  } catch (const std::exception& error) {
    status = {quilt::StatusCode::kRuntimeError, error.what()};
  }
  call.message[status.message().copy(call.message.data(), call.message.size() - 1)] = '\0';
  return static_cast<int>(status.code());
}

}  // namespace quilt_python

#define QUILT_EXPORT(name, ...)                                                                  \
  extern "C" __attribute__((visibility("default"))) int quilt_##name(quilt_python::Call* call) { \
    return quilt_python::Report(quilt_python::Run<__VA_ARGS__>, *call);                          \
  }
