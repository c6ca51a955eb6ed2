"""fused_moe, and the checks of its arguments."""

import torch
from torch import Tensor

from quilt_gemm._checks import (
    BLOCK,
    FP8,
    HALVES,
    MAX_ELEMENTS,
    MAX_EXTENT,
    MAX_GROUPS,
    MAX_LAYER_ELEMENTS,
    MAX_LAYER_WIDTH,
    MAX_TOP_K,
    check_count,
    check_limits,
    check_tensor,
)
from quilt_gemm._layer_operator import run_layer
from quilt_gemm._packed import PackedWeights, quant_of

_ACTIVATIONS = ("silu", "gelu", "gelu_tanh", "clamped_silu")  # in the order of Activation
_FLOATS = (torch.float32, *HALVES)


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
    w13_bias: Tensor | None = None,
    w2_bias: Tensor | None = None,
    expert_map: Tensor | None = None,
    shard_start: int = 0,
    max_workgroups: int | None = None,
    expected_rows: int | None = None,
) -> Tensor:
    """Run a mixture-of-experts layer: the weighted sum, over each token's experts, of w2 activation(w13 x).

    Args:
        x: [tokens, H], float16 or bfloat16.
        w13: [experts, 2 I, H], the gates and then the ups. It has the dtype of `x`, or is FP8, or is four-bit weights
            from `from_gptq` and its kin. With FP8, activations are quantized too, in blocks of 1 x 128.
        w2: [experts, H, I], of the same kind.
        topk_weights: [tokens, top_k], floating-point.
        topk_ids: [tokens, top_k], int32 or int64. An id that names no expert here, such as -1, is skipped.
        w13_scale: for FP8. Per tensor [experts], or [experts, 2] for gate and up; per channel [experts, 2 I]; or per
            block [experts, 2 ceil(I/128), ceil(H/128)], where gate and up have their own blocks unless interleaved.
        w2_scale: [experts], [experts, H], or [experts, ceil(H/128), ceil(I/128)]. Blocks go only with blocks.
        activation: "silu", "gelu", "gelu_tanh", or gpt-oss's "clamped_silu".
        interleaved: whether gates and ups alternate in `w13`, as in gpt-oss.
        w13_bias: [experts, 2 I].
        w2_bias: [experts, H].
        expert_map: for ids that number the experts of all devices: each one's index in `w13`, or -1.
        shard_start: where this tensor-parallel shard starts in the whole layer's I. Scales are those of every block
            that the shard touches, and a four-bit `w2` of several blocks holds all of its first.
        max_workgroups: caps every kernel, and so the compute units in use.
        expected_rows: a hint of the tokens that the mean expert gets, for choosing kernels.

    Returns:
        A tensor like `x`, with zeros for a token that is routed nowhere.

    Raises:
        ValueError: an argument is bad.
    """
    if activation not in _ACTIVATIONS:
        raise ValueError(f"activation ({activation!r}) must be one of {list(_ACTIVATIONS)}")
    check_count("shard_start", shard_start, least=0)
    check_count("max_workgroups", max_workgroups)
    check_count("expected_rows", expected_rows)
    check_tensor("x", x, HALVES)
    like = ("x", x)
    up, down = (weights.values if isinstance(weights, PackedWeights) else weights for weights in (w13, w2))
    check_tensor("w13", up, [torch.uint8] if isinstance(w13, PackedWeights) else [x.dtype, *FP8], like)
    if _kind(w13) != _kind(w2):
        raise ValueError(f"w2 is {_kind(w2)}, but w13 is {_kind(w13)}")
    check_tensor("w2", down, [up.dtype], like)
    _check_shapes(x, w13, w2, shard_start)
    _check_routing(x, topk_weights, topk_ids, expert_map)
    _check_sizes(x, up, topk_ids.shape[1], expert_map, shard_start)

    if up.dtype in FP8:
        quant, w13_scale, w2_scale = _fp8_scales(x, up, w13_scale, w2_scale, interleaved, shard_start)
    elif w13_scale is not None or w2_scale is not None:
        raise ValueError(f"w13_scale and w2_scale go with FP8, but w13 is {_kind(w13)}")
    elif isinstance(w13, PackedWeights) and isinstance(w2, PackedWeights):
        quant = quant_of(w13) if quant_of(w13) == quant_of(w2) else "Int4By32"
    else:
        quant = "NoQuant"
    return run_layer(  # type: ignore[no-any-return]
        x,
        up,
        down,
        _parts("w13", w13, w13_scale, w13_bias, x),
        _parts("w2", w2, w2_scale, w2_bias, x),
        topk_weights.float(),
        topk_ids,
        None if expert_map is None else expert_map.int(),
        [weights.block if isinstance(weights, PackedWeights) else 0 for weights in (w13, w2)],
        quant,
        _ACTIVATIONS.index(activation),
        bool(interleaved),
        shard_start,
        max_workgroups or 0,
        expected_rows or 0,
    )


def _kind(weights: object) -> str:
    if isinstance(weights, PackedWeights):
        return weights.format
    return str(weights.dtype) if isinstance(weights, Tensor) else type(weights).__name__


def _check_shapes(x: Tensor, w13: Tensor | PackedWeights, w2: Tensor | PackedWeights, shard_start: int) -> None:
    def has_depth(weights: Tensor | PackedWeights, depth: int) -> bool:
        return (
            weights.shape[2] - (weights.slack if isinstance(weights, PackedWeights) else 0) <= depth <= weights.shape[2]
        )

    # Four-bit values come in whole blocks, unless K was sorted or has just one.
    block = w2.block if isinstance(w2, PackedWeights) and w2.order is None and w2.block != MAX_EXTENT else 1
    lead = shard_start % block
    if not (
        x.dim() == 2
        and len(w13.shape) == len(w2.shape) == 3
        and w13.shape[1] % 2 == 0
        and w2.shape[:2] == (w13.shape[0], x.shape[1])
        and has_depth(w13, x.shape[1])
        and (
            has_depth(w2, lead + w13.shape[1] // 2)
            or 0 <= w2.shape[2] - lead - w13.shape[1] // 2 <= -(lead + w13.shape[1] // 2) % block
        )
    ):
        whole = ", with all of the block that shard_start is in" if lead else ""
        expected = f"x must be [tokens, H], w13 [experts, 2 I, H] and w2 [experts, H, I]{whole}"
        raise ValueError(f"{expected}, but they are {list(x.shape)}, {list(w13.shape)} and {list(w2.shape)}")


def _check_routing(x: Tensor, topk_weights: Tensor, topk_ids: Tensor, expert_map: Tensor | None) -> None:
    integers = (torch.int32, torch.int64)
    check_tensor("topk_ids", topk_ids, integers, ("x", x))
    if topk_ids.dim() != 2 or topk_ids.shape[0] != x.shape[0]:
        raise ValueError(f"topk_ids has shape {list(topk_ids.shape)}, but must have [{x.shape[0]}, top_k]")
    check_tensor("topk_weights", topk_weights, _FLOATS, ("x", x), [topk_ids.shape])
    if expert_map is not None:
        check_tensor("expert_map", expert_map, integers, ("x", x))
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
        ("the size of w13", experts * rows * hidden, MAX_ELEMENTS),
    )


def _fp8_scales(
    x: Tensor, w13: Tensor, w13_scale: Tensor | None, w2_scale: Tensor | None, interleaved: bool, shard_start: int
) -> tuple[str, Tensor, Tensor]:
    """Name the QuantType that the shapes mean, and give the scales three dimensions. Tensors' become channels'."""
    if w13_scale is None or w2_scale is None:
        raise ValueError("FP8 weights need both w13_scale and w2_scale")
    experts, rows, hidden = w13.shape

    def touched(start: int, size: int) -> int:
        return -(-(start % BLOCK + size) // BLOCK)

    across, along = touched(0, hidden), touched(shard_start, rows // 2)
    up_blocks = [experts, touched(2 * shard_start, rows) if interleaved else 2 * along, across]
    others = [[], [experts], [experts, 1], [experts, 1, 1]]
    up_shapes = [up_blocks, [experts, rows], [experts, rows, 1], [experts, 2], *others]
    check_tensor("w13_scale", w13_scale, _FLOATS, ("x", x), up_shapes)
    if list(w13_scale.shape) == up_blocks:
        check_tensor("w2_scale", w2_scale, _FLOATS, ("x", x), [[experts, across, along]])
        return "ABQuantGrouped", w13_scale.float(), w2_scale.float()
    check_tensor("w2_scale", w2_scale, _FLOATS, ("x", x), [[experts, hidden], [experts, hidden, 1], *others])

    def by_channel(scale: Tensor, channels: int) -> Tensor:
        scale = scale.float().flatten(1) if scale.dim() > 1 else scale.float().reshape(-1, 1)
        if scale.shape[1] not in (1, channels):
            scale = scale.repeat(1, channels // 2) if interleaved else scale.repeat_interleave(channels // 2, 1)
        return scale.expand(experts, channels)[..., None]

    return "RowColQuant", by_channel(w13_scale, rows), by_channel(w2_scale, hidden)


def _parts(
    name: str, weights: Tensor | PackedWeights, scale: Tensor | None, bias: Tensor | None, x: Tensor
) -> list[Tensor | None]:
    if bias is not None:
        check_tensor(f"{name}_bias", bias, _FLOATS, ("x", x), [weights.shape[:2]])
        bias = bias.to(x.dtype)
    if isinstance(weights, PackedWeights):
        return [weights.scales, weights.zero_points, weights.order, bias]
    return [scale, None, None, bias]
