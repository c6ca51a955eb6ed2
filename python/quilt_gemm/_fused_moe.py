"""fused_moe, and the checks of its arguments."""

import torch
from torch import Tensor

from quilt_gemm._checks import (
    FP8,
    HALVES,
    MAX_ELEMENTS,
    MAX_EXTENT,
    MAX_GROUPS,
    MAX_LAYER_ELEMENTS,
    MAX_LAYER_WIDTH,
    MAX_TOKEN_ELEMENTS,
    MAX_TOP_K,
    as_count,
    check_limits,
    check_tensor,
)
from quilt_gemm._dtypes import FLOATS, INTEGERS, as_ids, as_int32, autocast_dtype
from quilt_gemm._gradients import refuse_gradients
from quilt_gemm._layer_operator import run_layer
from quilt_gemm._layer_scales import read_fp8_scales
from quilt_gemm._packed import PackedWeights, quant_of

_ACTIVATIONS = ("silu", "gelu", "gelu_tanh", "clamped_silu")  # in the order of Activation


def fused_moe(
    x: Tensor,
    w13: Tensor | PackedWeights,
    w2: Tensor | PackedWeights,
    topk_weights: Tensor,
    topk_ids: Tensor,
    *,
    w13_scale: Tensor | None = None,
    w2_scale: Tensor | None = None,
    activation: str = "silu",
    interleaved: bool = False,
    w13_blocks: str | None = None,
    w13_bias: Tensor | None = None,
    w2_bias: Tensor | None = None,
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
        w13: [experts, 2 I, H], the gates and then the ups. It has the dtype of `x`, or is FP8, or is four-bit weights
            from `from_gptq` and its kin. With FP8, activations are quantized too, in blocks of 1 x 128.
        w2: [experts, H, I], of the same kind.
        topk_weights: [tokens, top_k], floating-point.
        topk_ids: [tokens, top_k], integers. An id that names no expert here, such as -1, is skipped.
        w13_scale: for FP8. Per tensor [experts], or [experts, 2] for gate and up; per channel [experts, 2 I]; or per
            block [experts, blocks of 128 rows, ceil(H/128)]. Scales are floats or e8m0.
        w2_scale: [experts], [experts, H], or [experts, ceil(H/128), ceil(I/128)]. Blocks go only with blocks.
        activation: "silu", "gelu", "gelu_tanh", or gpt-oss's "clamped_silu".
        interleaved: whether gates and ups alternate in `w13`, as in gpt-oss.
        w13_blocks: "separate" if gates and ups were quantized in blocks apart, or "joint" if `w13` was as one matrix.
            It is needed only where the two differ and the shape of `w13_scale` suits both.
        w13_bias: [experts, 2 I].
        w2_bias: [experts, H]. Among shards, only the one that starts at 0 may have it.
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
    if activation not in _ACTIVATIONS:
        raise ValueError(f"activation ({activation!r}) must be one of {list(_ACTIVATIONS)}")
    if w13_blocks not in (None, "separate", "joint"):
        raise ValueError(f"w13_blocks ({w13_blocks!r}) must be 'separate' or 'joint'")
    start = None if shard_start is None else as_count("shard_start", shard_start, least=0)
    max_workgroups, expected_rows = as_count("max_workgroups", max_workgroups), as_count("expected_rows", expected_rows)
    max_workspace_bytes = as_count("max_workspace_bytes", max_workspace_bytes, most=2**62)
    up, down = (weights.values if isinstance(weights, PackedWeights) else weights for weights in (w13, w2))
    cast, like = autocast_dtype(x, up), ("x", x)
    check_tensor("x", x, FLOATS if cast else HALVES)
    check_tensor(
        "w13", up, [torch.uint8] if isinstance(w13, PackedWeights) else [*(FLOATS if cast else [x.dtype]), *FP8], like
    )
    if _kind(w13) != _kind(w2):
        raise ValueError(f"w2 is {_kind(w2)}, but w13 is {_kind(w13)}")
    check_tensor("w2", down, [up.dtype], like)
    _check_shapes(x, w13, w2, start)
    _check_routing(x, topk_weights, topk_ids, expert_map)
    _check_sizes(x, up, topk_ids.shape[1], expert_map, start or 0)
    for name, bias, weights in (("w13_bias", w13_bias, up), ("w2_bias", w2_bias, down)):
        if bias is not None:
            check_tensor(name, bias, FLOATS, like, [weights.shape[:2]])
    if w2_bias is not None and start:
        raise ValueError("w2_bias would count once for each shard; give it only to the one whose shard_start is 0")

    quant, joint = "NoQuant", False
    if up.dtype in FP8:
        quant, joint, w13_scale, w2_scale = read_fp8_scales(x, up, w13_scale, w2_scale, interleaved, w13_blocks, start)
    elif w13_scale is not None or w2_scale is not None:
        raise ValueError(f"w13_scale and w2_scale go with FP8, but w13 is {_kind(w13)}")
    elif isinstance(w13, PackedWeights) and isinstance(w2, PackedWeights):
        quant = quant_of(w13) if quant_of(w13) == quant_of(w2) else "Int4By32"
        w13_scale, w2_scale = w13.scales, w2.scales
    dtype = cast or x.dtype
    with torch.no_grad():
        result: Tensor = run_layer(
            x.to(dtype),
            *(weights.to(dtype) if weights.dtype in FLOATS else weights for weights in (up, down)),
            _parts(w13, w13_scale, w13_bias, dtype),
            _parts(w2, w2_scale, w2_bias, dtype),
            topk_weights.float(),
            as_ids(topk_ids),
            as_int32(expert_map),
            [weights.block if isinstance(weights, PackedWeights) else 0 for weights in (w13, w2)],
            quant,
            _ACTIVATIONS.index(activation),
            bool(interleaved),
            start or 0,
            max_workgroups,
            expected_rows,
            joint,
            bool(batch_invariant),
            max_workspace_bytes,
        )
    refuse_gradients("fused_moe", result, [x, up, down, topk_weights, w13_scale, w2_scale, w13_bias, w2_bias])
    return result


def _kind(weights: object) -> str:
    if isinstance(weights, PackedWeights):
        return weights.format
    return str(weights.dtype) if isinstance(weights, Tensor) else type(weights).__name__


def _check_shapes(x: Tensor, w13: Tensor | PackedWeights, w2: Tensor | PackedWeights, shard_start: int | None) -> None:
    def has_depth(weights: Tensor | PackedWeights, depth: int) -> bool:
        return (
            weights.shape[2] - (weights.slack if isinstance(weights, PackedWeights) else 0) <= depth <= weights.shape[2]
        )

    # A shard's four-bit values come in whole blocks, unless K was sorted or has just one.
    block = w2.block if isinstance(w2, PackedWeights) and w2.order is None and w2.block != MAX_EXTENT else 1
    lead = (shard_start or 0) % block
    if not (
        x.dim() == 2
        and len(w13.shape) == len(w2.shape) == 3
        and w13.shape[1] % 2 == 0
        and w2.shape[:2] == (w13.shape[0], x.shape[1])
        and has_depth(w13, x.shape[1])
        and (
            has_depth(w2, depth := lead + w13.shape[1] // 2)
            or (shard_start is not None and 0 <= w2.shape[2] - depth <= -depth % block)
        )
    ):
        whole = ", with all of the block that shard_start is in" if lead else ""
        expected = f"x must be [tokens, H], w13 [experts, 2 I, H] and w2 [experts, H, I]{whole}"
        hint = "; a shard whose w2 holds whole blocks needs shard_start" if block > 1 and shard_start is None else ""
        raise ValueError(f"{expected}, but they are {list(x.shape)}, {list(w13.shape)} and {list(w2.shape)}{hint}")


def _check_routing(x: Tensor, topk_weights: Tensor, topk_ids: Tensor, expert_map: Tensor | None) -> None:
    check_tensor("topk_ids", topk_ids, INTEGERS, ("x", x))
    if topk_ids.dim() != 2 or topk_ids.shape[0] != x.shape[0]:
        raise ValueError(f"topk_ids has shape {list(topk_ids.shape)}, but must have [{x.shape[0]}, top_k]")
    check_tensor("topk_weights", topk_weights, FLOATS, ("x", x), [topk_ids.shape])
    if expert_map is not None:
        check_tensor("expert_map", expert_map, INTEGERS, ("x", x))
        if expert_map.dim() != 1 or expert_map.shape[0] == 0:
            raise ValueError(f"expert_map has shape {list(expert_map.shape)}, but must have one entry for each expert")


def _check_sizes(x: Tensor, w13: Tensor, top_k: int, expert_map: Tensor | None, shard_start: int) -> None:
    (tokens, hidden), (experts, rows, _) = x.shape, w13.shape
    slots = tokens * max(top_k, 1)
    check_limits(
        ("the number of experts", max(experts, 0 if expert_map is None else len(expert_map)), MAX_GROUPS),
        ("top_k", top_k, MAX_TOP_K),
        ("H", hidden, MAX_LAYER_WIDTH),
        ("I", rows // 2, MAX_LAYER_WIDTH),
        ("shard_start", shard_start, MAX_LAYER_WIDTH),
        ("tokens times top_k", slots, MAX_EXTENT),
        ("tokens times top_k times the wider of H and 2 I", slots * max(hidden, rows), MAX_LAYER_ELEMENTS),
        ("top_k times the wider of H and 2 I", top_k * max(hidden, rows), MAX_TOKEN_ELEMENTS),
        ("the size of w13", experts * rows * hidden, MAX_ELEMENTS),
    )


def _parts(
    weights: Tensor | PackedWeights, scale: Tensor | None, bias: Tensor | None, dtype: torch.dtype
) -> list[Tensor | None]:
    tables = [weights.zero_points, weights.order] if isinstance(weights, PackedWeights) else [None, None]
    return [scale, *tables, None if bias is None else bias.to(dtype)]
