"""Reads what the shapes of a layer's scales mean, and refuses those that have two readings."""

import math
from functools import partial

from torch import Tensor

from quilt_gemm._checks import BLOCK, check_tensor
from quilt_gemm._dtypes import SCALES, as_float32
from quilt_gemm._gemm_scales import Reading, groups_of, in_blocks
from quilt_gemm._kernels import PER_LINE, SQUARES, keeps_e8m0


def read_weight_scales(
    x: Tensor,
    w13: Tensor,
    w13_scale: Tensor | None,
    w2_scale: Tensor | None,
    interleaved: bool,
    w13_blocks: str | None,
    shard_start: int | None,
    sides: int,
) -> tuple[Reading, Reading, bool]:
    """Return the readings of both scales of 8-bit weights, and whether w13's blocks are joint.

    Scales of tensors become scales of channels. `sides` is 2 for gates and ups, and 1 for a layer with no gates.
    """
    if w13_scale is None or w2_scale is None:
        raise ValueError("FP8 and int8 weights need both w13_scale and w2_scale")
    experts, rows, hidden = w13.shape
    width, across, start = rows // sides, _touched(0, hidden), shard_start or 0
    for name, scale in (("w13_scale", w13_scale), ("w2_scale", w2_scale)):
        check_tensor(name, scale, SCALES, ("x", x))
    if (grouped := groups_of(w13_scale, (experts, rows), hidden)) and w13_scale.shape[2] > 1:
        along = _touched(start, width, grouped.scales.k)
        check_tensor("w2_scale", w2_scale, [w13_scale.dtype], shapes=[(experts, hidden, along)])
        return grouped, grouped, False
    interleaved = interleaved or sides == 1  # either way, blocks run through all the rows
    if w13_blocks == "joint" and start % BLOCK and not interleaved:
        raise ValueError("a w13 that was quantized as one matrix cannot be a shard that starts inside a block")

    def blocks_of(first: int, joint: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The shapes of both scales, for a shard that starts at `first`."""
        along = _touched(first, width)
        return (experts, _touched(sides * first, rows) if joint else 2 * along, across), (experts, across, along)

    separate = [False] if not interleaved and w13_blocks != "joint" else []
    joint = [True] if interleaved or (w13_blocks != "separate" and start % BLOCK == 0) else []
    readings = separate + joint
    per_tensor = [(), (experts,), (experts, 1), (experts, 1, 1)]
    up_shapes = [(experts, rows), (experts, rows, 1), (experts, sides), (experts, sides, 1), *per_tensor]
    down_shapes = [(experts, hidden), (experts, hidden, 1), *per_tensor]
    check_tensor(
        "w13_scale", w13_scale, SCALES, ("x", x), [*(blocks_of(start, each)[0] for each in readings), *up_shapes]
    )
    fitting = [each for each in readings if w13_scale.shape == blocks_of(start, each)[0]]
    down_blocks = blocks_of(start, False)[1]
    if not fitting or (w2_scale.shape != down_blocks and any(w13_scale.shape == shape for shape in up_shapes)):
        check_tensor("w2_scale", w2_scale, SCALES, shapes=down_shapes)
        up = Reading(PER_LINE, partial(_by_channel, experts, rows, interleaved))
        return up, Reading(PER_LINE, partial(_by_channel, experts, hidden, False)), False

    check_tensor("w2_scale", w2_scale, SCALES, shapes=[down_blocks])
    if len(fitting) == 2 and width % BLOCK:
        raise ValueError(
            f"w13_scale has {w13_scale.shape[1]} rows for I = {width} whether gates and ups were quantized apart or as "
            "one matrix; give w13_blocks='separate' or 'joint'"
        )
    # Equal shards start at multiples of I. One that lies in a single block has the same scales wherever it starts.
    starts = (math.gcd(width, BLOCK), BLOCK // 2) if width % BLOCK else ()
    several = down_blocks[2] > 1 or (interleaved and w13_scale.shape[1] > 1)
    suit_a_shard = any(blocks_of(first, interleaved) == (w13_scale.shape, down_blocks) for first in starts)
    if shard_start is None and (interleaved or not fitting[0]) and several and suit_a_shard:
        raise ValueError(
            f"I ({width}) is not whole blocks of {BLOCK}, and these scales also suit a shard that starts inside one; "
            "give shard_start, which is 0 for a whole layer or its first shard"
        )
    blocks = in_blocks(SQUARES, keeps_e8m0(w13_scale, w2_scale))
    return blocks, blocks, fitting[0]


def _touched(start: int, size: int, block: int = BLOCK) -> int:
    return -(-(start % block + size) // block)


def _by_channel(experts: int, channels: int, interleaved: bool, scale: Tensor) -> Tensor:
    scale = as_float32(scale).flatten(1) if scale.dim() > 1 else as_float32(scale).reshape(-1, 1)
    if scale.shape[1] not in (1, channels):
        scale = scale.repeat(1, channels // 2) if interleaved else scale.repeat_interleave(channels // 2, 1)
    return scale.expand(experts, channels)[..., None]
