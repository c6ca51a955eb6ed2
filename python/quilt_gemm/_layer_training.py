"""Brings a layer that autograd tracks to the form that the fused backward pass takes, or else to two products."""

from typing import Any

import torch
from torch import Tensor

from quilt_gemm._activation import from_fields
from quilt_gemm._checks import BLOCK, BYTES, MAX_EXTENT
from quilt_gemm._dtypes import FLOATS
from quilt_gemm._gradients import refuse_gradients, without_gaps
from quilt_gemm._grouped_gemm import grouped_gemm
from quilt_gemm._layer import (
    BIAS,
    COUNTS,
    EXPERT_MAP,
    SHARED_WEIGHTS,
    TOPK_IDS,
    TOPK_WEIGHTS,
    W2,
    W13,
    Options,
    X,
    result_dtype,
    split_fields,
)
from quilt_gemm._layer_operators import run_forward, run_layer


def train_layer(given: Any, fields: Any, parameters: Any, recipe: str | None) -> Tensor:
    tensors, (options, _, down) = list(given), split_fields(fields)
    x, quantized = tensors[X], tensors[W13].dtype not in FLOATS
    if recipe is not None and (quantized or down.preshuffled or options.batch_invariant):
        raise ValueError("recipe goes with plain 16-bit weights, and without batch_invariant")
    block = (down.block if down.block != MAX_EXTENT else 1) if down.format else BLOCK
    if x.dtype in BYTES or (quantized and max(options.shard_start, 0) % block):
        with torch.no_grad():
            result: Tensor = run_layer(tensors, list(fields), list(parameters))
        refuse_gradients("fused_moe", "for an 8-bit x, or a shard that starts inside a block", result, tensors)
        return result
    if tensors[COUNTS] is not None or options.shared_experts or options.weigh_inputs or recipe is not None:
        summed = options.summed or tensors[COUNTS] is not None
        _write_routing_out(tensors, options)
        options = options._replace(shared_experts=0, summed=int(summed))
    if recipe is None and not options.weigh_inputs:
        return run_forward(*without_gaps(tensors), [*options, *fields[-10:]], list(parameters))[0]  # type: ignore[no-any-return]

    # Each slot becomes a token of its own.
    (tokens, top_k), dtype = tensors[TOPK_IDS].shape, result_dtype(x, options)
    ids, weights = tensors[TOPK_IDS].reshape(-1, 1), tensors[TOPK_WEIGHTS].reshape(-1, 1)
    weights, rows = weights.masked_fill(ids < 0, 0), x[:, None].expand(-1, top_k, -1).flatten(0, 1)
    rows = ((rows.masked_fill(ids < 0, 0) * weights) if options.weigh_inputs else rows).to(dtype)
    if recipe is None:
        alone = [*options._replace(weigh_inputs=0, summed=0), *fields[-10:]]
        result = run_forward(*without_gaps([rows, ids, None, *tensors[EXPERT_MAP:]]), alone, list(parameters))[0][:, 0]
    else:
        result = _as_two_products(rows, ids[:, 0], tensors, options, parameters, recipe)
    result = (result if options.weigh_inputs else result * weights).view(tokens, top_k, x.shape[1])
    return (result.sum(1) if options.summed else result).to(dtype)


def _write_routing_out(tensors: list[Any], options: Options) -> None:
    """Afterwards each choice has a float32 weight, and its id is an index in w13 or else -1."""
    x, ids, weights, expert_map, w13 = tensors[: W13 + 1]
    shared, routed = options.shared_experts, w13.shape[0] - options.shared_experts
    if (counts := tensors[COUNTS]) is not None:
        used = torch.arange(x.shape[0] // routed, device=x.device) < counts.long()[:, None]
        ids = torch.where(used, torch.arange(routed, device=x.device)[:, None], -1).view(-1, 1)
    ids = ids.long()
    if expert_map is not None:
        known = (ids >= 0) & (ids < expert_map.shape[0])
        ids = torch.where(known, expert_map.long()[ids * known], -1)
    ids = torch.where((ids >= 0) & (ids < routed), ids, -1)
    weights = torch.ones_like(ids, dtype=torch.float32) if weights is None else weights.float()
    if shared:
        more, given = torch.arange(routed, routed + shared, device=x.device), tensors[SHARED_WEIGHTS]
        ids = torch.cat([ids, more.expand(x.shape[0], -1)], 1)
        weights = torch.cat([weights, weights.new_ones(x.shape[0], shared) if given is None else given.float()], 1)
    tensors[TOPK_IDS], tensors[TOPK_WEIGHTS] = ids, weights
    tensors[EXPERT_MAP] = tensors[COUNTS] = tensors[SHARED_WEIGHTS] = None


def _as_two_products(rows: Tensor, ids: Tensor, tensors: Any, options: Options, parameters: Any, recipe: str) -> Tensor:
    experts = tensors[W13].shape[0]
    owners, order = ids.masked_fill(ids < 0, experts).sort(stable=True)
    offsets = torch.searchsorted(owners, torch.arange(experts, device=ids.device), right=True, out_int32=True)

    def project(inputs: Tensor, first: int) -> Tensor:
        weights, bias = tensors[first].to(rows.dtype), tensors[first + BIAS]
        result = grouped_gemm(inputs, weights, offsets, expected_rows=options.expected_rows or None, recipe=recipe)
        if bias is None:
            return result
        # The bias is a product too, so that its gradient is added up in a fixed order.
        return result + grouped_gemm(rows.new_ones(rows.shape[0], 1), bias.to(rows.dtype)[..., None], offsets)

    both = project(rows[order], W13).float()
    sides = (both[:, ::2], both[:, 1::2]) if options.interleaved else both.chunk(2, 1) if options.gated else (both,)
    activated = from_fields(options.activation, options.gated, options.limit_after, parameters)(*sides)
    return project(activated.to(rows.dtype), W2)[order.argsort()]
