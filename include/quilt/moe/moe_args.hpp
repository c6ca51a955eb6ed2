// A caller describes a mixture-of-experts layer to FusedMoe with these.
#pragma once

#include <optional>

#include "quilt/moe/routing.hpp"

namespace quilt {

// Each expert on this device has one matrix, with K contiguous. Strides count elements (bytes for four-bit types); 0,
// or for the experts' none, asks for the packed one.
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
};

}  // namespace quilt
