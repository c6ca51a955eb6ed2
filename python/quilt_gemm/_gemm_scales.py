"""Reads what the shapes of a product's scales mean, and refuses those that have two readings."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from quilt_gemm._checks import BLOCK, BYTES, check_tensor
from quilt_gemm._dtypes import E8M0, SCALES, as_bytes, as_float32
from quilt_gemm._kernels import MX, PER_LINE, PER_TENSOR, RUNS, SQUARES, UNSCALED, Scales, keeps_e8m0
from quilt_gemm._operands import Convert, stacked


class Reading(NamedTuple):
    scales: Scales = UNSCALED
    convert: Convert = stacked  # makes the tensor a stack of the kernel's dtype


def in_blocks(scales: Scales, e8m0: bool) -> Reading:
    if e8m0:
        return Reading(scales._replace(type="E8m0"), lambda scale: stacked(as_bytes(scale)))
    return Reading(scales._replace(type="Float32"), lambda scale: stacked(as_float32(scale)))


def groups_of(scale: Tensor, lines: tuple[int, ...], k: int) -> Reading | None:
    """Each line may have several scales: MX's, or floats for equal groups."""
    if scale.dtype in E8M0 and scale.shape == (*lines, -(-k // MX.k)):
        return in_blocks(MX, True)
    sizes = (size for size in (32, 64, 128) if k > size and k % size == 0 and scale.shape == (*lines, k // size))
    return next((in_blocks(Scales(1, size), False) for size in sizes), None)


def read_scales(a: Tensor, b: Tensor, a_scale: Tensor | None, b_scale: Tensor | None) -> tuple[Reading, Reading]:
    """`b` is not packed into four bits."""
    if a.dtype not in BYTES:
        if a_scale is not None or (b_scale is not None and b.dtype not in BYTES):
            name, dtype = ("a", a.dtype) if a_scale is not None else ("b", b.dtype)
            raise ValueError(f"{name}_scale goes with FP8 or int8, but {name} has dtype {dtype}")
        return Reading(), _read_weights_alone(b, b_scale) if b.dtype in BYTES else Reading()
    if a_scale is None and b_scale is None:
        ones = _ones(a.device, PER_TENSOR, 1, 1)
        return ones, ones
    if a_scale is None or b_scale is None:
        given, missing = ("b_scale", "a_scale") if a_scale is None else ("a_scale", "b_scale")
        raise ValueError(f"{given} is given without {missing}; if that is 1, give a tensor of 1")

    (groups, n, k), a_reading = b.shape, read_activations(a, a_scale)
    check_tensor("b_scale", b_scale, SCALES, ("a", a))
    b_blocks = (groups, -(-n // BLOCK), -(-k // BLOCK))
    if a_reading.scales == MX and (k > MX.k or (b_scale.dtype in E8M0 and b_scale.shape == (groups, n, 1))):
        check_tensor("b_scale", b_scale, E8M0, shapes=[(groups, n, -(-k // MX.k))])
        return a_reading, in_blocks(MX, True)
    # If K is one block, a scale for each block of a is one for each row too, and b_scale decides.
    if a_scale.shape == (*a.shape[:-1], b_blocks[2]) and (b_blocks[2] != 1 or b_scale.shape == b_blocks):
        check_tensor("b_scale", b_scale, SCALES, shapes=[b_blocks])
        e8m0 = keeps_e8m0(a_scale, b_scale)
        return in_blocks(RUNS, e8m0), in_blocks(SQUARES, e8m0)
    check_tensor("b_scale", b_scale, SCALES, shapes=_column_shapes(groups, n))
    if a_scale.numel() == 1 and math.prod(b_scale.shape[1:]) == 1:
        return _spread(PER_TENSOR, (1, 1), (1, 1)), _spread(PER_TENSOR, (b_scale.numel(), 1), (groups, 1))
    return _by_row(a, a_scale), _by_column(b, b_scale)


def read_activations(a: Tensor, a_scale: Tensor | None) -> Reading:
    """`a` has 8 bits."""
    rows, k = a.shape[:-1], a.shape[-1]
    if a_scale is None:
        return _ones(a.device, PER_LINE, len(a) if a.dim() == 3 else 1, rows[-1])
    check_tensor("a_scale", a_scale, SCALES, ("a", a))
    if a.dtype != torch.int8 and a_scale.dtype in E8M0 and a_scale.shape == (*rows, -(-k // MX.k)):
        return in_blocks(MX, True)
    blocks = (*rows, -(-k // BLOCK))
    check_tensor("a_scale", a_scale, SCALES, shapes=[(), (1,), (1, 1), rows, (*rows, 1), blocks])
    return in_blocks(RUNS, False) if a_scale.shape == blocks and k > BLOCK else _by_row(a, a_scale)


def _read_weights_alone(b: Tensor, b_scale: Tensor | None) -> Reading:
    groups, n, k = b.shape
    if b_scale is None:
        return _ones(b.device, PER_LINE, groups, n)
    check_tensor("b_scale", b_scale, SCALES, ("b", b))
    if grouped := groups_of(b_scale, (groups, n), k):
        return grouped
    blocks, columns = (groups, -(-n // BLOCK), -(-k // BLOCK)), _column_shapes(groups, n)
    check_tensor("b_scale", b_scale, SCALES, shapes=[*columns, blocks])
    if b_scale.shape == blocks == (groups, 1, n) and n > 1:
        raise ValueError(f"b_scale may be for each column or each block; give it as {[groups, n]} for columns")
    return _by_column(b, b_scale) if b_scale.shape in columns else in_blocks(SQUARES, False)


def _column_shapes(groups: int, n: int) -> list[tuple[int, ...]]:
    return [(), (groups,), (groups, 1), (groups, 1, 1), (groups, n), (groups, n, 1), (groups, 1, n)]


def _by_row(a: Tensor, scale: Tensor) -> Reading:
    every_row = (len(a) if a.dim() == 3 else 1, a.shape[-2])
    return _spread(PER_LINE, (1, 1) if scale.numel() == 1 else every_row, every_row)


def _by_column(b: Tensor, scale: Tensor) -> Reading:
    given = (len(scale), math.prod(scale.shape[1:])) if scale.dim() else (1, 1)
    return _spread(PER_LINE, given, (len(b), b.shape[1]))


def _spread(scales: Scales, given: tuple[int, int], wanted: tuple[int, int]) -> Reading:
    return Reading(scales, lambda scale: as_float32(scale).reshape(given).expand(wanted)[..., None])


def _ones(device: torch.device, scales: Scales, groups: int, lines: int) -> Reading:
    return Reading(scales, lambda _: torch.ones(groups, lines, 1, dtype=torch.float32, device=device))
