// A caller describes a mixture-of-experts layer to FusedMoe with these.
#pragma once

#include <optional>

#include "quilt/moe/routing.hpp"

namespace quilt {

// Each expert on this device has one matrix, with K contiguous unless it is Transposed. Strides count elements (bytes
// for four-bit types); 0, or for the experts' none, asks for the packed one.
struct ExpertWeights {
  const void* values = nullptr;
  const void* scales = nullptr;       // as a group's bq_ptr
  const void* zero_points = nullptr;  // as its bz_ptr
  const void* bias = nullptr;         // packed, in the activations' type: one for each row of each matrix
  std::int64_t stride = 0;
  std::int64_t scale_stride = 0;
  std::optional<std::int64_t> expert_stride{};
  std::optional<std::int64_t> expert_scale_stride{};
  Layout scale_layout = Layout::kColumnMajor;  // as its layout_BQ: by default, a row's scales are adjacent
  ScaleBlock block{};                          // as its block_BQ
  // Act-order weights give each expert's FourBitWeights::order, all of this length.
  const std::int32_t* order = nullptr;
  std::int64_t order_length = 0;
  const float* factors = nullptr;  // as a stack's bg_ptr
};

// The scale of block b of token t is at t * stride_token + b * stride_block, so one may serve a token, or all of them.
struct TokenScales {
  const float* ptr = nullptr;
  std::int64_t stride_token = 0;
  std::int64_t stride_block = 0;
};

// This says how the blocks of 128 rows lie in a w13 whose gates come before its ups. Both agree if 128 divides the
// intermediate.
enum class GateUpBlocks : std::uint8_t {
  kUnsaid,
  kSeparate,  // gates and ups were quantized apart, so the ups start a new block
  kJoint,     // w13 was quantized as one matrix, so one block has both gates and ups
};

// out[t] = the sum over token t's experts of weight * (w2 activation(w13 x[t] + bias) + bias)
struct FusedMoeArgs {
  const void* x = nullptr;  // tokens x hidden
  void* out = nullptr;      // the same shape; it may be x
  Routing routing{};
  std::int64_t hidden = 0;
  std::int64_t intermediate = 0;
  ExpertWeights w13{};  // (2 intermediate) x hidden: the gates and then the ups, unless they are interleaved
  ExpertWeights w2{};   // hidden x intermediate
  Activation activation = Activation::kSilu;
  bool interleaved = false;
  // This is where a tensor-parallel shard starts in the whole layer's intermediate. Scales are those of every block
  // that the shard touches; a four-bit w2 also holds the values of all its first block. It must be given, as 0 for a
  // whole layer, if the intermediate is not whole blocks. Only the shard at 0 may have w2's bias.
  std::optional<std::int64_t> shard_start{};
  std::int64_t stride_x = 0;
  std::int64_t stride_out = 0;
  GateUpBlocks w13_blocks = GateUpBlocks::kUnsaid;  // must be said where the two differ
  // The layer takes as many tokens at a time as fit in this much workspace.
  std::int64_t max_workspace_bytes = std::int64_t{1} << 31;
  ActivationParameters parameters{};
  bool gated = true;          // otherwise w13 has `intermediate` rows, and the activation is its function of g alone
  bool weigh_inputs = false;  // the routing weight multiplies an expert's input, in place of its result
  // Otherwise `out` has a row for each slot and cannot be x, and with no topk_weights every weight is 1.
  bool summed = true;

  // These are for activations of 8 bits with float32 scales. With x_scales, x has that type already, in blocks of
  // 1 x 128. A static scale takes the place of every block's own, and values saturate.
  TokenScales x_scales{};
  const float* static_x_scale = nullptr;
  const float* static_activation_scale = nullptr;

  // In the batched layout each expert has tokens / experts rows of x and of out, and uses the first counts[e]. The
  // other rows of `out` are left alone. The routing has a top_k of 1, no ids, and perhaps no weights.
  const std::int32_t* counts = nullptr;

  // This many more matrices follow the routed experts' in w13 and w2, and every token takes them all as further
  // choices. Their weights are 1, unless there are some for each token.
  std::int64_t shared_experts = 0;
  const float* shared_weights = nullptr;

  // This receives w13 x for each slot, packed, for FusedMoeBackward. It is bf16 in a bf16 layer, and else float32.
  void* pre_activations = nullptr;
};

namespace detail {

inline Status CheckLayerSizes(const FusedMoeArgs& args, bool reorders) {
  QUILT_TRY(CheckSizes(args.routing));
  QUILT_TRY(CheckRange("shared_experts", args.shared_experts, 0, kMaxTopK));
  Routing routing = args.routing;
  routing.top_k += args.shared_experts;
  routing.experts += args.shared_experts;
  QUILT_TRY(CheckSizes(routing));
  QUILT_TRY(CheckRange("hidden", args.hidden, 0, kMaxLayerWidth));
  QUILT_TRY(CheckRange("intermediate", args.intermediate, 0, kMaxLayerWidth));
  QUILT_TRY(CheckRange("shard_start", args.shard_start.value_or(0), 0, kMaxLayerWidth));
  QUILT_TRY(CheckRange("w13.order_length", args.w13.order_length, 0, reorders ? kMaxLayerWidth : 0));
  QUILT_TRY(CheckRange("w2.order_length", args.w2.order_length, 0, reorders ? kMaxLayerWidth : 0));
  const std::int64_t width = Max(args.hidden, 2 * args.intermediate);
  QUILT_TRY(
      CheckRange("top_k times the wider of hidden and 2 intermediate", routing.top_k * width, 0, kMaxTokenElements));
  return CheckRange("tokens times top_k times the wider of hidden and 2 intermediate", routing.Slots() * width, 0,
                    kMaxLayerElements);
}

inline Status CheckGates(const FusedMoeArgs& args) {
  const bool needs_ups = args.interleaved || args.activation == Activation::kClampedSilu ||
                         args.parameters.up_offset != 0 || args.parameters.up_cap != 0;
  if (args.gated || !needs_ups) return {};
  return Invalid("interleaved, kClampedSilu, up_offset and up_cap need ups, and gated is off");
}

}  // namespace detail

}  // namespace quilt
