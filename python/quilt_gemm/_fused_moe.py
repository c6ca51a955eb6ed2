"""fused_moe, and the operator through which torch.compile sees it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from quilt_gemm._activation import NAMED, Activation, fields_of
from quilt_gemm._checks import as_count, check_tensor
from quilt_gemm._dtypes import FLOATS, autocast_dtype
from quilt_gemm._gradients import refuse_gradients
from quilt_gemm._layer_plan import ACTIVATION_FORMATS, TOPK_IDS, W13_BLOCKS, LayerPlan, Options, result_shape
from quilt_gemm._packed import PackedWeights
from quilt_gemm._plan import needs_operator, plan_for
from quilt_gemm._weights import dtype_index, take_apart


def fused_moe(
    x: Tensor,
    w13: Tensor | PackedWeights,
    w2: Tensor | PackedWeights,
    topk_weights: Tensor | None,
    topk_ids: Tensor,
    *,
    w13_scale: Tensor | None = None,
    w2_scale: Tensor | None = None,
    activation: str | Activation = "silu",
    activation_format: str | None = None,
    interleaved: bool = False,
    w13_blocks: str | None = None,
    w13_bias: Tensor | None = None,
    w2_bias: Tensor | None = None,
    weigh_inputs: bool = False,
    summed: bool = True,
    out: Tensor | None = None,
    expert_map: Tensor | None = None,
    shard_start: int | None = None,
    max_workgroups: int | None = None,
    max_workspace_bytes: int = 2**31,
    expected_rows: int | None = None,
    batch_invariant: bool = False,
) -> Tensor:
    """Run a mixture-of-experts layer: the weighted sum, over each token's experts, of w2 activation(w13 x).

    Args:
        x: [tokens, H], float16 or bfloat16; under autocast also float32.
        w13: [experts, 2 I, H], the gates and then the ups; or [experts, I, H] for an activation that is not gated. It
            has the dtype of `x`, or is FP8, or is four-bit weights from `from_gptq` and its kin, or comes from
            `preshuffle`. With FP8, activations are quantized too, in blocks of 1 x 128.
        w2: [experts, H, I], of the same kind.
        topk_weights: [tokens, top_k], floating-point. Results that are not summed may go without.
        topk_ids: [tokens, top_k], integers. An id that names no expert here, such as -1, is skipped.
        w13_scale: for FP8. Per tensor [experts], or [experts, 2] for gate and up; per channel [experts, 2 I]; or per
            block [experts, blocks of 128 rows, ceil(H/128)]. Scales are floats or e8m0.
        w2_scale: [experts], [experts, H], or [experts, ceil(H/128), ceil(I/128)]. Blocks go only with blocks.
        activation: an `Activation`; or the gated "silu", "gelu", "gelu_tanh", "relu2" or gpt-oss's "clamped_silu".
        activation_format: with MXFP4 weights, "mxfp8" or "mxfp4" quantizes the inputs of both products to that
            format. This costs precision, and gfx950 multiplies the result with no decoding.
        interleaved: whether gates and ups alternate in `w13`, as in gpt-oss.
        w13_blocks: "separate" if gates and ups were quantized in blocks apart, or "joint" if `w13` was as one matrix.
            It is needed only where the two differ and the shape of `w13_scale` suits both.
        w13_bias: one for each row of `w13`.
        w2_bias: [experts, H]. Among shards, only the one that starts at 0 may have it.
        weigh_inputs: puts each routing weight on the expert's input, as Llama 4 does, in place of its result.
        summed: if False, the result is [tokens, top_k, H], with zeros for a choice that is skipped.
        out: where to write. If results are summed it may be `x` itself.
        expert_map: for ids that number the experts of all devices: each one's index in `w13`, or -1.
        shard_start: where this tensor-parallel shard starts in the whole layer's I. Scales are those of every block
            that the shard touches, and a four-bit `w2` of several blocks holds all of its first. It is needed, as 0 for
            a whole layer, only where the tensors would suit a shard that starts inside a block.
        max_workgroups: caps every kernel, and so the compute units in use.
        max_workspace_bytes: the layer takes as many tokens at a time as fit in this much memory.
        expected_rows: a hint of the tokens that the mean expert gets, for choosing kernels.
        batch_invariant: makes each token's bits independent of the other tokens, their number and their order.

    Returns:
        A tensor like `x`, with zeros for a token that is routed nowhere. Asking for its gradient is an error.

    Raises:
        ValueError: an argument is bad, or the weights have two readings.
    """
    if isinstance(activation, Activation):
        kind, parameters = fields_of(activation)
    elif isinstance(activation, str) and activation in NAMED:
        kind, parameters = NAMED[activation]
    else:
        raise ValueError(f"activation ({activation!r}) must be one of {list(NAMED)}, or an Activation")
    if activation_format not in ACTIVATION_FORMATS:
        raise ValueError(f"activation_format ({activation_format!r}) must be 'mxfp8' or 'mxfp4'")
    if w13_blocks not in W13_BLOCKS:
        raise ValueError(f"w13_blocks ({w13_blocks!r}) must be 'separate' or 'joint'")
    (up, up_packing), (down, down_packing) = (
        take_apart("w13_scale", w13, w13_scale),
        take_apart("w2_scale", w2, w2_scale),
    )
    tensors = (x, topk_ids, topk_weights, expert_map, *up, w13_bias, *down, w2_bias)
    options = (  # the fields of Options, and then of both Packings
        dtype_index(autocast_dtype(x, up[0])),
        *kind,
        int(bool(weigh_inputs)),
        int(bool(summed)),
        int(bool(interleaved)),
        W13_BLOCKS.index(w13_blocks),
        -1 if shard_start is None else as_count("shard_start", shard_start, least=0),
        as_count("max_workgroups", max_workgroups),
        as_count("max_workspace_bytes", max_workspace_bytes, most=2**62),
        as_count("expected_rows", expected_rows),
        int(bool(batch_invariant)),
        ACTIVATION_FORMATS.index(activation_format),
        *up_packing,
        *down_packing,
    )
    if needs_operator((*tensors, out)):
        with torch.no_grad():
            result: Tensor = _layer(list(tensors), list(options), list(parameters))
        refuse_gradients("fused_moe", result, tensors)
        if out is None:
            return result
        check_tensor("out", out, [result.dtype], ("x", x), [result.shape])
        return out.copy_(result)
    plan = plan_for(LayerPlan, (*tensors, out), (parameters, options))
    if out is not None:  # autograd may refuse to have it written
        refuse_gradients("fused_moe", out, (out, *tensors))
        return plan.write(tensors, out)
    result = plan.run(tensors)
    refuse_gradients("fused_moe", result, tensors)
    return result


@torch.library.custom_op("quilt::fused_moe", mutates_args=[])
def _layer(tensors: Sequence[Tensor | None], options: Sequence[int], parameters: Sequence[float]) -> Tensor:
    return plan_for(LayerPlan, (*tensors, None), (tuple(parameters), tuple(options))).run(tensors)


@_layer.register_fake
def _(tensors: Any, options: Sequence[int], _parameters: Sequence[float]) -> Tensor:
    x: Tensor = tensors[0]
    shape = result_shape(x, tensors[TOPK_IDS], options[Options._fields.index("summed")])
    return x.new_empty(shape, dtype=FLOATS[options[0]] if options[0] >= 0 else x.dtype)
