// The C ABI of fused_moe. quilt_gemm/_native.py mirrors these structs.
#pragma once

#include <quilt/quilt.hpp>

#include <cstdint>
#include <type_traits>

#include "call.hpp"

namespace quilt_python {

struct Weights {
  Operand values, scales;
  const void* zero_points;
  const std::int32_t* order;
  const void* bias;
  std::int64_t order_length, scale_block, scale_type;
};

struct LayerCall {
  Operand x, out;
  Weights w13, w2;
  const void* topk_ids;
  const float* topk_weights;
  const std::int32_t* expert_map;
  std::int64_t tokens, top_k, experts, global_experts, int64_ids;
  std::int64_t hidden, intermediate, activation, interleaved, shard_start, max_workgroups, expected_rows;
  std::int64_t joint_blocks, batch_invariant, max_workspace_bytes;
  Control control;
};

inline quilt::ExpertWeights WeightsOf(const Weights& weights) {
  return {.values = weights.values.data,
          .scales = weights.scales.data,
          .zero_points = weights.zero_points,
          .bias = weights.bias,
          .stride = weights.values.stride,
          .scale_stride = weights.scales.stride,
          .expert_stride = weights.values.group_stride,
          .expert_scale_stride = weights.scales.group_stride,
          .scale_layout = weights.scales.transposed != 0 ? quilt::Layout::kRowMajor : quilt::Layout::kColumnMajor,
          .block = BlockOf(weights.scale_block, weights.scale_type),
          .order = weights.order,
          .order_length = weights.order_length};
}

inline quilt::FusedMoeArgs ArgsOf(const LayerCall& call) {
  return {.x = call.x.data,
          .out = call.out.data,
          .routing = {call.topk_ids, call.topk_weights, call.tokens, call.top_k, call.experts, call.expert_map,
                      call.global_experts, call.int64_ids != 0},
          .hidden = call.hidden,
          .intermediate = call.intermediate,
          .w13 = WeightsOf(call.w13),
          .w2 = WeightsOf(call.w2),
          .activation = static_cast<quilt::Activation>(call.activation),
          .interleaved = call.interleaved != 0,
          .shard_start = call.shard_start,
          .stride_x = call.x.stride,
          .stride_out = call.out.stride,
          .w13_blocks = call.joint_blocks != 0 ? quilt::GateUpBlocks::kJoint : quilt::GateUpBlocks::kSeparate,
          .max_workspace_bytes = call.max_workspace_bytes};
}

// `A`, `B` and kQuant are a kind of grouped_gemm's, so that the layer's second product can be that kernel.
template <class A, class B, class Element, quilt::QuantType kQuant, class... Targets>
quilt::Status RunLayer(LayerCall& call) {
  return quilt::WithDeviceTarget<Targets...>([&]<class T>(T) -> quilt::Status {
    if constexpr (kWrongFlavour<T, A>) {
      return RefuseFlavour<T>("w13");
    } else if constexpr (sizeof(A) == 1 ? kQuant != quilt::QuantType::TensorQuant : std::is_same_v<A, Element>) {
      const quilt::LaunchOptions launch{true, static_cast<int>(call.max_workgroups)};
      return SizeOrLaunch<T, quilt::FusedMoe<T, Element, B, kQuant.b>>(
          call, quilt::TuningOptions{call.expected_rows, {}, launch, call.batch_invariant != 0});
    } else {
      return quilt::detail::Unsupported("no layer has these types");
    }
  });
}

}  // namespace quilt_python
