// The library behind fused_moe. quilt_gemm/_layer_plan.py mirrors these structs.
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
          .order_length = sizes.order_length};
}

template <class T, class Element, class Weight, quilt::ScaleBlock kScales, class Activations = Element>
struct FusedMoe {
  using Layer = quilt::FusedMoe<T, Element, Weight, kScales, Activations>;

  struct Call {
    Strides x;
    WeightSizes w13, w2;
    std::int64_t tokens, top_k, experts, global_experts, int64_ids, hidden, intermediate;
    std::int64_t activation, interleaved, joint_blocks, shard_start;
    std::int64_t max_workgroups, max_workspace_bytes, expected_rows, batch_invariant;
    std::int64_t gated, limit_after, weigh_inputs, summed, out_stride;
    float alpha, limit, up_offset, gate_cap, up_cap;
  };
  struct Addresses {
    Context<T> context;
    void* out;
    const void *x, *topk_ids;
    const float* topk_weights;
    const std::int32_t* expert_map;
    WeightAddresses w13, w2;
  };

  using Products = quilt::detail::LayerProducts<T, Element, Weight, kScales, Activations>;

  // The first product's presets are dealt from the last file down, so that they go to files with the least to do.
  template <int kFile, int kFiles>
  static void Compile() {
    CompilePresets<typename Products::Up, kFiles - 1 - kFile, kFiles>();
    CompilePresets<typename Products::Down, kFile, kFiles>();
  }

  static std::string Presets() { return DescribePresets<T, typename Products::Up>(); }

  static std::size_t WorkspaceBytes(const Call& call, const Addresses& at) {
    return Layer::GetWorkSpaceSize(ArgsOf(call, at));
  }

  static quilt::Status Launch(const Call& call, const Addresses& at) {
    const quilt::LaunchOptions launch{true, static_cast<int>(call.max_workgroups)};
    return Layer::Launch(ArgsOf(call, at), at.context.workspace, at.context.stream,
                         quilt::TuningOptions{call.expected_rows, {}, launch, call.batch_invariant != 0, &measured});
  }

 private:
  static quilt::FusedMoeArgs ArgsOf(const Call& call, const Addresses& at) {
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
            .summed = call.summed != 0};
  }
};

}  // namespace quilt_python
