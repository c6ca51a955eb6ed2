"""Arranges K into the blocks that the kernels scale: runs of a power of two, from 32."""

from dataclasses import dataclass

import torch
from torch import Tensor

from quilt_gemm._checks import MAX_EXTENT, as_count


@dataclass(frozen=True)
class Blocking:
    block: int
    sources: Tensor  # [groups, blocks]: the checkpoint's row of scales for each block
    order: Tensor | None = None  # [groups, blocks * block]: the k at each place, or -1


def group_size_of(name: str, rows: int, k: int, given: int | None, ragged: bool) -> int:
    """The elements that share one of the `rows` scales in the tensor `name`.

    The groups are equal, or a power of two with a short last one, which only GPTQ (`ragged`) makes by itself.
    """
    size = k if given == -1 else as_count("group_size", given)
    if given is None:
        size, equal = 1 << (-(-k // rows) - 1).bit_length(), k // rows
        if k % rows == 0 and equal != size:
            if rows == 1 or -(-k // size) != rows or (not ragged and equal % 32 == 0):
                size = equal
            elif not ragged or equal % 8 == 0:
                raise ValueError(
                    f"{name} has {rows} groups along K = {k}, which may have {equal} or {size} elements; "
                    "give the checkpoint's group_size"
                )
    if -(-k // size) != rows:
        suffix = "" if given is None else f" and group_size = {given!r}"
        raise ValueError(f"{name} has {rows} groups along K, which does not suit K = {k}{suffix}")
    return size


def blocking_of(owners: Tensor, rows: int) -> Blocking:
    """`owners` is [groups, K], each k's row of scales.

    Unless they come in plain runs, K is sorted by owner and each owner's run is padded to whole blocks: the largest
    that add less than one block to what the smallest would.
    """
    groups, k = owners.shape
    places = torch.arange(k, device=owners.device)
    run = int((owners[0] == 0).sum())
    block = MAX_EXTENT if run == k else run
    if block >= 32 and block.bit_count() == 1 and bool((owners == places // block).all()):
        return Blocking(block, owners[:, ::block])

    counts = owners.new_zeros(groups, rows).scatter_add_(1, owners, torch.ones_like(owners))
    padded = {size: -(-counts // size) * size for size in (128, 64, 32)}
    block = next(size for size in padded if (padded[size] - padded[32]).sum() < size * groups)
    gaps = padded[block] - counts
    sorted_owners, sorted_k = owners.sort(stable=True)
    targets = places + (gaps.cumsum(1) - gaps).gather(1, sorted_owners)
    order = owners.new_full((groups, int(padded[block].sum(1).max())), -1).scatter_(1, targets, sorted_k)
    return Blocking(block, owners.gather(1, order[:, ::block].clamp(min=0)), order)
