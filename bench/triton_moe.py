"""A plain Triton kernel of the kind that servers fall back on: it gathers and scatters rows by their sorted ids."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from bench.problem import BLOCK


@triton.jit
def _kernel(
    a: tl.tensor,
    a_scale: tl.tensor,
    b: tl.tensor,
    b_scale: tl.tensor,
    out: tl.tensor,
    experts: tl.tensor,
    sorted_ids: tl.tensor,
    slots: int,
    a_rows: int,
    n: tl.constexpr,
    k: tl.constexpr,
    rows: tl.constexpr,
) -> None:
    first_row = tl.program_id(1) * rows
    ids = tl.load(sorted_ids + first_row + tl.arange(0, rows))
    sources = tl.minimum(ids, slots - 1) // (slots // a_rows)
    expert = tl.load(experts + first_row).to(tl.int64)
    columns, depth = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, 128)
    a += sources[:, None] * k + depth
    b += (expert * n + columns) * k + depth[:, None]
    b_scale += (expert * (n // 128) + tl.program_id(0)) * (k // 128)
    sums = tl.zeros((rows, 128), tl.float32)
    for block in range(k // 128):
        factors = tl.load(a_scale + block * a_rows + sources) * tl.load(b_scale + block)
        sums += tl.dot(tl.load(a + block * 128), tl.load(b + block * 128)) * factors[:, None]
    tl.store(out + ids[:, None].to(tl.int64) * n + columns, sums.to(tl.bfloat16), mask=ids[:, None] < slots)


@triton.jit
def silu_of_pairs(pairs: tl.tensor) -> tl.tensor:
    """triton_kernels takes this as its activation, because it has only gpt-oss's."""
    gate, up = tl.split(tl.reshape(pairs, (pairs.shape[0], pairs.shape[1] // 2, 2)))
    return gate * up * tl.sigmoid(gate)


def product(
    rows_of_a: tuple[Tensor, Tensor],
    b: Tensor,
    b_scale: Tensor,
    experts: Tensor,
    sorted_ids: Tensor,
    slots: int,
    rows: int,
) -> Tensor:
    """A has a row for each token or for each slot, and its scales come column by column."""
    (a, a_scale), (_, n, k) = rows_of_a, b.shape
    out = a.new_empty(slots, n, dtype=torch.bfloat16)
    grid = (n // BLOCK, len(sorted_ids) // rows)
    _kernel[grid](a, a_scale, b, b_scale, out, experts, sorted_ids, slots, len(a), n, k, rows, num_stages=4)
    return out
