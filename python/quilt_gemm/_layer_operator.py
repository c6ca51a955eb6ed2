"""The PyTorch operator of fused_moe: it turns checked tensors into a call of the layer."""

from collections.abc import Sequence

import torch
from torch import Tensor

from quilt_gemm._native import SCALE_TYPES, LayerCall, Weights, kernel, launch
from quilt_gemm._operands import Operands, describe


def _weights(values: Tensor, parts: Sequence[Tensor | None], block: int, quant: str, operands: Operands) -> Weights:
    scales, zero_points, order, bias = parts
    weights = Weights(operands.matrix(values), operands.scales(scales, quant))
    weights.zero_points, weights.order, weights.bias = map(operands.table, (zero_points, order, bias))
    weights.order_length = 0 if order is None else order.shape[1]
    if scales is not None and quant.startswith("Int4"):
        weights.scale_block, weights.scale_type = block, SCALE_TYPES.index(scales.dtype)
    return weights


@torch.library.custom_op("quilt::fused_moe", mutates_args=[])
def run_layer(
    x: Tensor,
    w13: Tensor,
    w2: Tensor,
    w13_parts: Sequence[Tensor | None],
    w2_parts: Sequence[Tensor | None],
    topk_weights: Tensor,
    topk_ids: Tensor,
    expert_map: Tensor | None,
    blocks: Sequence[int],
    quant: str,
    activation: int,
    interleaved: bool,
    shard_start: int,
    max_workgroups: int,
    expected_rows: int,
    joint_blocks: bool,
    batch_invariant: bool,
    max_workspace_bytes: int,
) -> Tensor:
    """A weight's parts are its scales, zero points, order and bias; `blocks` has each one's PackedWeights.block."""
    out, operands = x.new_empty(x.shape), Operands()
    call = LayerCall(
        x=operands.matrix(x[None]),
        out=describe(out[None]),
        w13=_weights(w13, w13_parts, blocks[0], quant, operands),
        w2=_weights(w2, w2_parts, blocks[1], quant, operands),
        topk_ids=operands.table(topk_ids),
        topk_weights=operands.table(topk_weights),
        expert_map=operands.table(expert_map),
        tokens=len(x),
        top_k=topk_ids.shape[1],
        experts=len(w13),
        global_experts=0 if expert_map is None else len(expert_map),
        int64_ids=topk_ids.dtype == torch.int64,
        hidden=x.shape[1],
        intermediate=w13.shape[1] // 2,
        activation=activation,
        interleaved=interleaved,
        shard_start=shard_start,
        max_workgroups=max_workgroups,
        expected_rows=expected_rows,
        joint_blocks=joint_blocks,
        batch_invariant=batch_invariant,
        max_workspace_bytes=max_workspace_bytes,
    )
    input_type = x.dtype if w13.dtype == torch.uint8 else w13.dtype

    def bytes_to_write() -> int:
        """For each slot the layer writes a token, its activations and a result; in fp16 the last two as float32."""
        here = torch.arange(len(w13)) if expert_map is None else (expert_map >= 0).nonzero()
        size, wide = input_type.itemsize, 4 if x.dtype == torch.float16 else 0
        slot = call.hidden * (size + (wide or 2)) + call.intermediate * (size + wide * (size - 1))
        return int(torch.isin(topk_ids, here).sum() * slot) + out.nbytes

    launch(kernel(x.device, input_type, quant, x.dtype, "_layer"), call, x.device, bytes_to_write)
    return out


@run_layer.register_fake
def _(x: Tensor, *_arguments: object) -> Tensor:
    return x.new_empty(x.shape)
