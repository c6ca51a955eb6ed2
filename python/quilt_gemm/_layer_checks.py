"""Checks the dtypes, shapes and sizes of a layer's tensors."""

import torch
from torch import Tensor

from quilt_gemm._checks import (
    BYTES,
    HALVES,
    MAX_ELEMENTS,
    MAX_EXTENT,
    MAX_GROUPS,
    MAX_LAYER_ELEMENTS,
    MAX_LAYER_WIDTH,
    MAX_TOKEN_ELEMENTS,
    MAX_TOP_K,
    check_limits,
    check_tensor,
)
from quilt_gemm._dtypes import FLOATS, INTEGERS
from quilt_gemm._weights import Packing


def check_dtypes(x: Tensor, w13: Tensor, w2: Tensor, up: Packing, down: Packing, cast: bool) -> None:
    check_tensor("x", x, FLOATS if cast else (*HALVES, *BYTES))
    wide = FLOATS if cast else [x.dtype] * (x.dtype in HALVES)
    check_tensor("w13", w13, [torch.uint8] if up.format else [*wide, *BYTES], ("x", x))
    if up.kind(w13) != down.kind(w2):
        raise ValueError(f"w2 is {down.kind(w2)}, but w13 is {up.kind(w13)}")
    check_tensor("w2", w2, [w13.dtype], ("x", x))


def check_shapes(
    x: Tensor, w13: Tensor, w2: Tensor, up: Packing, down: Packing, sorted_k: bool, shard_start: int | None, sides: int
) -> None:
    # A shard's four-bit values come in whole blocks, unless K was sorted or has just one.
    block = down.block if down.format and down.block != MAX_EXTENT and not sorted_k else 1
    lead = (shard_start or 0) % block
    if not (
        x.dim() == 2
        and w13.dim() == w2.dim() == 3
        and w13.shape[1] % sides == 0
        and w2.shape[:2] == (w13.shape[0], x.shape[1])
        and up.has_depth(w13, x.shape[1])
        and (
            down.has_depth(w2, depth := lead + w13.shape[1] // sides)
            or (shard_start is not None and 0 <= down.shape(w2)[2] - depth <= -depth % block)
        )
    ):
        whole = ", with all of the block that shard_start is in" if lead else ""
        expected = f"x must be [tokens, H], w13 [experts, {'2 ' * (sides - 1)}I, H] and w2 [experts, H, I]{whole}"
        hint = "; a shard whose w2 holds whole blocks needs shard_start" if block > 1 and shard_start is None else ""
        raise ValueError(
            f"{expected}, but they are {list(x.shape)}, {list(up.shape(w13))} and {list(down.shape(w2))}{hint}"
        )


def check_routing(x: Tensor, topk_ids: Tensor, expert_map: Tensor | None) -> None:
    check_tensor("topk_ids", topk_ids, INTEGERS, ("x", x))
    if topk_ids.dim() != 2 or topk_ids.shape[0] != x.shape[0]:
        raise ValueError(f"topk_ids has shape {list(topk_ids.shape)}, but must have [{x.shape[0]}, top_k]")
    if expert_map is not None:
        check_tensor("expert_map", expert_map, INTEGERS, ("x", x))
        if expert_map.dim() != 1 or expert_map.shape[0] == 0:
            raise ValueError(f"expert_map has shape {list(expert_map.shape)}, but must have one entry for each expert")


def check_sizes(x: Tensor, w13: Tensor, width: int, top_k: int, expert_map: Tensor | None, shard_start: int) -> None:
    (tokens, hidden), (experts, rows, _) = x.shape, w13.shape
    slots = tokens * max(top_k, 1)
    check_limits(
        ("the number of experts", max(experts, 0 if expert_map is None else len(expert_map)), MAX_GROUPS),
        ("top_k", top_k, MAX_TOP_K),
        ("H", hidden, MAX_LAYER_WIDTH),
        ("I", width, MAX_LAYER_WIDTH),
        ("shard_start", shard_start, MAX_LAYER_WIDTH),
        ("tokens times top_k", slots, MAX_EXTENT),
        ("tokens times top_k times the wider of H and 2 I", slots * max(hidden, 2 * width), MAX_LAYER_ELEMENTS),
        ("top_k times the wider of H and 2 I", top_k * max(hidden, 2 * width), MAX_TOKEN_ELEMENTS),
        ("the size of w13", experts * rows * hidden, MAX_ELEMENTS),
    )
