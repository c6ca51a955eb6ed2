// A layer's forward and backward passes take these. quilt_gemm/_layer.py mirrors them.
#pragma once

#include <quilt/moe/fused_moe.hpp>

#include "entry.hpp"

namespace quilt_python {

struct WeightSizes {
  Strides values, scales;
  std::int64_t order_length, scale_block, scale_type;
};

struct WeightAddresses {
  const void *values, *scales, *zero_points;
  const std::int32_t* order;
  const float* factors;
  const void* bias;
};

inline quilt::ExpertWeights WeightsOf(const WeightSizes& sizes, const WeightAddresses& at) {
  return {.values = at.values,
          .scales = at.scales,
          .zero_points = at.zero_points,
          .bias = at.bias,
          .stride = sizes.values.stride,
          .scale_stride = sizes.scales.stride,
          .expert_stride = sizes.values.group_stride,
          .expert_scale_stride = sizes.scales.group_stride,
          .scale_layout = sizes.scales.transposed != 0 ? quilt::Layout::kRowMajor : quilt::Layout::kColumnMajor,
          .block = BlockOf(sizes.scale_block, sizes.scale_type),
          .order = at.order,
          .order_length = sizes.order_length,
          .factors = at.factors};
}

struct LayerCall {
  Strides x;
  WeightSizes w13, w2;
  std::int64_t tokens, top_k, experts, global_experts, int64_ids, hidden, intermediate;
  std::int64_t activation, interleaved, joint_blocks, shard_start;
  std::int64_t max_workgroups, max_workspace_bytes, expected_rows, batch_invariant;
  std::int64_t gated, limit_after, weigh_inputs, summed, out_stride;
  std::int64_t shared_experts, narrow_x, x_scale_token_stride, x_scale_block_stride;
  float alpha, limit, up_offset, gate_cap, up_cap;
};

template <class T>
struct LayerAddresses {
  Context<T> context;
  void* out;
  const void *x, *topk_ids;
  const float* topk_weights;
  const std::int32_t* expert_map;
  WeightAddresses w13, w2;
  const float *x_scale, *activation_scale;
  const std::int32_t* counts;
  const float* shared_weights;
  void* pre_activations;
};

template <class T>
quilt::FusedMoeArgs ArgsOf(const LayerCall& call, const LayerAddresses<T>& at) {
  return {.x = at.x,
          .out = at.out,
          .routing = {at.topk_ids, at.topk_weights, call.tokens, call.top_k, call.experts, at.expert_map,
                      call.global_experts, call.int64_ids != 0},
          .hidden = call.hidden,
          .intermediate = call.intermediate,
          .w13 = WeightsOf(call.w13, at.w13),
          .w2 = WeightsOf(call.w2, at.w2),
          .activation = static_cast<quilt::Activation>(call.activation),
          .interleaved = call.interleaved != 0,
          .shard_start = call.shard_start,
          .stride_x = call.x.stride,
          .stride_out = call.out_stride,
          .w13_blocks = call.joint_blocks != 0 ? quilt::GateUpBlocks::kJoint : quilt::GateUpBlocks::kSeparate,
          .max_workspace_bytes = call.max_workspace_bytes,
          .parameters = {call.alpha, call.limit, call.limit_after != 0, call.up_offset, call.gate_cap, call.up_cap},
          .gated = call.gated != 0,
          .weigh_inputs = call.weigh_inputs != 0,
          .summed = call.summed != 0,
          .x_scales = {call.narrow_x != 0 ? at.x_scale : nullptr, call.x_scale_token_stride, call.x_scale_block_stride},
          .static_x_scale = call.narrow_x != 0 ? nullptr : at.x_scale,
          .static_activation_scale = at.activation_scale,
          .counts = at.counts,
          .shared_experts = call.shared_experts,
          .shared_weights = at.shared_weights,
          .pre_activations = at.pre_activations};
}

}  // namespace quilt_python
