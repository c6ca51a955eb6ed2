"""fused_moe: a whole mixture-of-experts layer."""

from typing import Any

import torch
from torch import Tensor

from quilt_gemm._activation import NAMED, Activation, fields_of
from quilt_gemm._checks import HALVES, MAX_TOP_K, as_count, check_recipe, check_tensor
from quilt_gemm._dtypes import FLOATS, INTEGERS, autocast_dtype
from quilt_gemm._gradients import is_tracked, is_transformed, refuse_gradients
from quilt_gemm._layer import COUNTS, W13_BLOCKS, X
from quilt_gemm._layer_formats import ACTIVATION_FORMATS
from quilt_gemm._layer_operators import run_layer
from quilt_gemm._layer_plan import LayerPlan
from quilt_gemm._layer_training import train_layer
from quilt_gemm._packed import PackedWeights
from quilt_gemm._plan import needs_operator, plan_for
from quilt_gemm._weights import dtype_index, take_apart


def fused_moe(
    x: Tensor,
    w13: Tensor | PackedWeights,
    w2: Tensor | PackedWeights,
    topk_weights: Tensor | None,
    topk_ids: Tensor | None,
    *,
    w13_scale: Tensor | None = None,
    w2_scale: Tensor | None = None,
    x_scale: Tensor | None = None,
    activation_scale: Tensor | None = None,
    activation: str | Activation = "silu",
    activation_format: str | None = None,
    interleaved: bool = False,
    w13_blocks: str | None = None,
    w13_bias: Tensor | None = None,
    w2_bias: Tensor | None = None,
    weigh_inputs: bool = False,
    summed: bool = True,
    shared_experts: int = 0,
    shared_weights: Tensor | None = None,
    counts: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    workspace: Tensor | None = None,
    expert_map: Tensor | None = None,
    shard_start: int | None = None,
    max_workgroups: int | None = None,
    max_workspace_bytes: int = 2**31,
    expected_rows: int | None = None,
    batch_invariant: bool = False,
    recipe: str | None = None,
) -> Tensor:
    """Run a mixture-of-experts layer: the weighted sum, over each token's experts, of w2 activation(w13 x).

    Args:
        x: [tokens, H], float16 or bfloat16; under autocast also float32. Over quantized weights it may be FP8 or int8
            already, with `x_scale`.
        w13: [experts, 2 I, H], the gates and then the ups; or [experts, I, H] for an activation that is not gated.
            Either of its last dimensions may be the contiguous one. It has the dtype of `x`, or is FP8 or int8, or is
            four-bit weights from `from_gptq` and its kin, or comes from `preshuffle`.
        w2: [experts, H, I], of the same kind.
        topk_weights: [tokens, top_k], floating-point. Results that are not summed may go without.
        topk_ids: [tokens, top_k], integers. An id that names no expert here, such as -1, is skipped.
        w13_scale: for 8 bits. Per tensor [experts], or [experts, 2] for gate and up; per channel [experts, 2 I]; per
            block [experts, blocks of 128 rows, ceil(H/128)]; or [experts, 2 I, H/G] for groups of 32, 64 or 128.
            Scales are floats or e8m0, and e8m0 for groups of 32 is MXFP8.
        w2_scale: likewise. Blocks go only with blocks, and groups with groups of the same size.
        x_scale: those of an 8-bit `x`: [], [tokens], [tokens, 1] or [tokens, ceil(H/128)], where with `counts` "tokens"
            stands for "experts, capacity" or "experts, 1". For a 16-bit `x` it is one static scale to quantize by.
        activation_scale: the same static scale, for the input of `w2`.
        activation: an `Activation`; or the gated "silu", "gelu", "gelu_tanh", "relu2" or gpt-oss's "clamped_silu".
        activation_format: what the inputs of both products become. "fp8" and "int8" have a scale for each 1 x 128;
            "mxfp8" and "mxfp4" go with MX weights; "unquantized" keeps 16 bits. The default is the format of an 8-bit
            `x`; or "fp8" for FP8 weights with scales for tensors, channels or blocks; or else "unquantized".
        interleaved: whether gates and ups alternate in `w13`, as in gpt-oss.
        w13_blocks: "separate" if gates and ups were quantized in blocks apart, or "joint" if `w13` was as one matrix.
            It is needed only where the two differ and the shape of `w13_scale` suits both.
        w13_bias: one for each row of `w13`.
        w2_bias: [experts, H]. Among shards, only the one that starts at 0 may have it.
        weigh_inputs: puts each routing weight on the expert's input, as Llama 4 does, in place of its result.
        summed: if False, the result is [tokens, top_k, H], with zeros for a choice that is skipped.
        shared_experts: so many last matrices of `w13` and `w2` are not routed to. Every token takes them as further
            choices, in the same launches.
        shared_weights: [tokens, shared_experts], in place of 1.
        counts: integers [experts], for the batched layout. `x` and the result are then [experts, capacity, H], and each
            expert has its first so many rows. `topk_ids` is None, and `topk_weights` None or [experts, capacity].
        out: where to write. If results are summed it may be `x` itself. Rows beyond `counts` keep their values.
        out_dtype: for an 8-bit `x`, float16 or bfloat16. The default is that of `out`, or else bfloat16.
        workspace: contiguous memory of any dtype, in place of the allocator's. Its size caps `max_workspace_bytes`.
        expert_map: for ids that number the experts of all devices: each one's index in `w13`, or -1.
        shard_start: where this tensor-parallel shard starts in the whole layer's I. Scales are those of every block
            that the shard touches, and a four-bit `w2` of several blocks holds all of its first. It is needed, as 0 for
            a whole layer, only where the tensors would suit a shard that starts inside a block.
        max_workgroups: caps every kernel, and so the compute units in use.
        max_workspace_bytes: the layer takes as many tokens at a time as fit in this much memory.
        expected_rows: a hint of the tokens that the mean expert gets, for choosing kernels.
        batch_invariant: makes each token's bits independent of the other tokens, their number and their order.
        recipe: as for `grouped_gemm`. The layer is then two such products, with PyTorch's operations between.

    Returns:
        A tensor like `x`, with zeros for a token that is routed nowhere. It has gradients for a 16-bit `x`, routing
        weights, biases and 16-bit weights. Asking for any other is an error.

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
        raise ValueError(f"activation_format ({activation_format!r}) must be one of {list(ACTIVATION_FORMATS[1:])}")
    if w13_blocks not in W13_BLOCKS:
        raise ValueError(f"w13_blocks ({w13_blocks!r}) must be 'separate' or 'joint'")
    (up, up_packing), (down, down_packing) = (
        take_apart("w13_scale", w13, w13_scale),
        take_apart("w2_scale", w2, w2_scale),
    )
    if out_dtype is not None and out_dtype not in HALVES:
        raise ValueError(f"out_dtype ({out_dtype}) must be one of {list(HALVES)}")
    if isinstance(workspace, Tensor):
        max_workspace_bytes = min(max_workspace_bytes, max(workspace.numel() * workspace.element_size(), 1))
    more = (x_scale, activation_scale, counts, shared_weights, None)
    tensors: Any = (x, topk_ids, topk_weights, expert_map, *up, w13_bias, *down, w2_bias, *more)
    options = (  # the fields of Options, and then of both Packings
        dtype_index(autocast_dtype(x, up[0])),
        dtype_index(out_dtype or (out.dtype if isinstance(out, Tensor) and out.dtype in HALVES else None)),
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
        as_count("shared_experts", shared_experts, least=0, most=MAX_TOP_K),
        int(out_dtype is not None),
        *up_packing,
        *down_packing,
    )
    if counts is None:
        return _run(tensors, options, parameters, out, workspace, recipe)
    tensors = _flattened(tensors)
    if out is None:
        return _run(tensors, options, parameters, None, workspace, recipe).view(x.shape)
    check_tensor("out", out, HALVES, ("x", x), [x.shape])
    rows = _run(tensors, options, parameters, out.flatten(0, 1), workspace, recipe)
    in_place = out.shape[0] == 1 or out.shape[1] <= 1 or out.stride(0) == out.shape[1] * out.stride(1)
    return out if in_place else out.copy_(rows.view(x.shape))


def _run(tensors: Any, options: Any, parameters: Any, out: Any, workspace: Any, recipe: str | None) -> Tensor:
    traced, tracked = needs_operator((*tensors, out, workspace)), is_tracked((*tensors, out))
    plan = None if traced else plan_for(LayerPlan, (*tensors, out, workspace), (parameters, options))
    if recipe is not None or tracked:
        check_recipe(recipe)
        result = train_layer(tensors, options, parameters, recipe)
    elif plan is None:
        with torch.no_grad():
            result = run_layer(list(tensors), list(options), list(parameters))
        refuse_gradients("fused_moe", "", result, tensors)
    else:
        result = plan.run(tensors, out, workspace)
        if is_transformed():
            refuse_gradients("fused_moe", "", result, (out, *tensors))
        return result
    if out is None:
        return result
    check_tensor("out", out, [result.dtype], ("x", tensors[X]), [result.shape])
    if (counts := tensors[COUNTS]) is not None:
        used = torch.arange(out.shape[0] // counts.shape[0], device=out.device) < counts.long()[:, None]
        result = torch.where(used.view(-1, 1), result, out)
    return out.copy_(result)  # type: ignore[no-any-return]


def _flattened(tensors: Any) -> Any:
    """The batched layout is a token for each row of each expert, with one choice."""
    x, topk_ids, topk_weights, *middle, x_scale, activation_scale, counts, shared_weights, _ = tensors
    if not isinstance(x, Tensor) or x.dim() != 3 or not x.shape[0] or topk_ids is not None:
        raise ValueError("counts goes with an x of [experts, capacity, H], and with None for topk_ids")
    check_tensor("counts", counts, INTEGERS, ("x", x), [x.shape[:1]])
    if topk_weights is not None:
        check_tensor("topk_weights", topk_weights, FLOATS, ("x", x), [x.shape[:2]])
        topk_weights = topk_weights.reshape(-1, 1)
    if isinstance(x_scale, Tensor) and x_scale.shape[:2] in (x.shape[:2], (x.shape[0], 1)):
        x_scale = x_scale.expand(*x.shape[:2], *x_scale.shape[2:]).flatten(0, 1)
    return x.flatten(0, 1), None, topk_weights, *middle, x_scale, activation_scale, counts, shared_weights, None
