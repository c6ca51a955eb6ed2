// The C ABI between the Python package and its kernels. quilt_gemm/_native.py mirrors these structs.
#pragma once

#include <quilt/quilt.hpp>

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <string>
#include <type_traits>

namespace quilt_python {

struct Operand {
  void* data;
  std::int64_t stride;
  std::int64_t group_stride;
  std::int64_t transposed;  // for scales: K is not the contiguous dimension
};

// Both kinds of call end with this.
struct Control {
  void* stream;
  void* workspace;  // null asks only for workspace_bytes
  std::int64_t workspace_bytes;
  std::int64_t bytes_written;  // the simulator reports its progress here, to another thread
  std::int64_t stop;           // and that thread may stop it
  std::array<char, 1024> message;
};

struct Call {
  Operand a, b, out, a_scale, b_scale;
  const std::int32_t* offsets;
  const std::int32_t* counts;
  const std::int8_t* zero_points;
  const std::int32_t* order;  // for Reorder, whose result is `out`, with n columns
  std::int64_t groups, m, n, k, k_batch, expected_rows, batch_invariant, clear_unused_rows;
  std::int64_t scale_block, scale_type;  // of int4 weights, and else 0
  std::int64_t list_presets;             // asks only for a line in `message` about each
  const char* preset;
  Control control;
};

inline quilt::ScaleBlock BlockOf(std::int64_t block, std::int64_t type) {
  return {block != 0 ? 1 : 0, static_cast<int>(block), static_cast<quilt::DataType>(type)};
}

inline quilt::StackedGemmHostArgs ArgsOf(const Call& call) {
  using quilt::Layout;
  return {.gemm = {.a_ptr = call.a.data,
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
                   .layout_BQ = call.b_scale.transposed != 0 ? Layout::kRowMajor : Layout::kColumnMajor,
                   .bz_ptr = call.zero_points,
                   .block_BQ = BlockOf(call.scale_block, call.scale_type)},
          .group_count = call.groups,
          .offsets = call.offsets,
          .counts = call.counts,
          .group_stride_A = call.a.group_stride,
          .group_stride_B = call.b.group_stride,
          .group_stride_E = call.out.group_stride,
          .group_stride_AQ = call.a_scale.group_stride,
          .group_stride_BQ = call.b_scale.group_stride,
          .clear_unused_rows = call.clear_unused_rows != 0};
}

// `Gemm` has GetWorkSpaceSize and Launch, as quilt::TunedGemm does.
template <class T, class Gemm, class AnyCall = Call, class... Options>
quilt::Status SizeOrLaunch(AnyCall& call, const Options&... options) {
  Control& control = call.control;
  if (control.workspace == nullptr) {
    control.workspace_bytes = static_cast<std::int64_t>(Gemm::GetWorkSpaceSize(ArgsOf(call)));
    return {};
  }
  return Gemm::Launch(ArgsOf(call), {control.workspace, static_cast<std::size_t>(control.workspace_bytes)},
                      static_cast<typename T::Stream>(control.stream), options...);
}

template <class T, class Element>
inline constexpr bool kWrongFlavour =
    quilt::detail::IsFloat8(quilt::kDataTypeOf<Element>) && T::kHasFp8 && !std::is_same_v<Element, quilt::Fp8<T>>;

template <class T>
quilt::Status RefuseFlavour(const char* name) {
  return quilt::detail::Unsupported(
      name, " has the wrong flavour of FP8 for ", T::kName, ", which reads ",
      T::kFnuz ? "float8_e4m3fnuz; convert it with quilt_gemm.ocp_to_fnuz" : "float8_e4m3fn");
}

template <class A, class B, class C, quilt::QuantType kQuant, class... Targets>
quilt::Status RunTuned(Call& call) {
  return quilt::WithDeviceTarget<Targets...>([&]<class T>(T) -> quilt::Status {
    if constexpr (kWrongFlavour<T, A>) {
      return RefuseFlavour<T>("a");
    } else {
      using Gemm = quilt::TunedGemm<T, A, B, C, kQuant>;
      if (call.list_presets == 0)
        return SizeOrLaunch<T, Gemm>(
            call, quilt::TuningOptions{
                      call.expected_rows, call.preset != nullptr ? call.preset : "", {}, call.batch_invariant != 0});
      std::string list;
      for (const quilt::Preset& preset : Gemm::kPresets) {
        const quilt::Extent block = preset.shape.block;
        list += quilt::detail::Concat(preset.name, " ", T::kName, " ", preset.pipeline, " ", block.m, "x", block.n, "x",
                                      block.k, "\n");
      }
      return {quilt::StatusCode::kOk, list};
    }
  });
}

template <class... Targets>
quilt::Status Reorder(Call& call) {
  if (call.control.workspace == nullptr) return {};
  return quilt::WithDeviceTarget<Targets...>([&]<class T>(T) {
    return quilt::ReorderA<T>(ArgsOf(call), call.order, call.n, call.out.data,
                              static_cast<typename T::Stream>(call.control.stream));
  });
}

inline void WatchSimulator([[maybe_unused]] Control& control) {
#if !QUILT_GPU_COMPILER
  static thread_local Control* watched = nullptr;
  watched = &control;
  quilt::Simulator::counts = {};
  quilt::Simulator::options.keep_going = [] {
    std::atomic_ref(watched->bytes_written)
        .store(quilt::Simulator::counts.global_bytes_written, std::memory_order_relaxed);
    return std::atomic_ref(watched->stop).load(std::memory_order_relaxed) == 0;
  };
#endif
}

// Returns a StatusCode.
template <class AnyCall>
int Report(quilt::Status (*run)(AnyCall&), void* arguments) {
  AnyCall& call = *static_cast<AnyCall*>(arguments);
  WatchSimulator(call.control);
  quilt::Status status;
  try {
    status = run(call);
  } catch (const std::exception& error) {
    status = {quilt::StatusCode::kRuntimeError, error.what()};
  }
  auto& message = call.control.message;
  message[status.message().copy(message.data(), message.size() - 1)] = '\0';
  return static_cast<int>(status.code());
}

}  // namespace quilt_python

#define QUILT_EXPORT(name, ...)                                                    \
  extern "C" __attribute__((visibility("default"))) int quilt_##name(void* call) { \
    return quilt_python::Report(quilt_python::__VA_ARGS__, call);                  \
  }
