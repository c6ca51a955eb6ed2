"""Quantizes 16-bit tensors to FP8 in the blocks of DeepSeek-V3's recipe. Each function is one launch."""

import ctypes

import torch
from torch import Tensor

from quilt_gemm._checks import BLOCK
from quilt_gemm._kernels import TYPES, Operand, fp8_of, kernel_for
from quilt_gemm._library import integers
from quilt_gemm._operands import in_lines, strides_of
from quilt_gemm._plan import launch_once

_ROWS, _COLUMNS, _BLOCKS = range(3)


class Call(ctypes.Structure):
    _fields_ = integers("along groups rows columns stride length")


def quantize_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return the values, and a scale for each 1 x 128."""
    stack, (rows, columns) = in_lines(matrix.resolve_neg()[None]), matrix.shape
    values, scales = _empty(matrix, rows, columns), _empty_scales(matrix, rows, -(-columns // BLOCK))
    return _run(Call(_ROWS, 1, rows, columns, strides_of(stack).stride), values, stack, scales), scales


def padded_offsets(offsets: Tensor, rows: int) -> Tensor:
    """Return where each group would end if all had whole blocks of rows. Offsets that are bad stay so."""
    sizes = offsets.diff(prepend=offsets.new_zeros(1))
    ends = ((sizes + (BLOCK - 1)) // BLOCK * BLOCK).cumsum(0, dtype=torch.int32)
    return ends.masked_fill((sizes < 0) | (offsets > rows), -1)


def quantize_columns(matrix: Tensor, offsets: Tensor, padded: Tensor) -> tuple[Tensor, Tensor]:
    """Return the transpose with each group's rows padded as `padded` says, and a scale for each 1 x 128 of that."""
    stack, (rows, columns) = in_lines(matrix.resolve_neg()[None]), matrix.shape
    blocks = (rows + (BLOCK - 1) * min(len(offsets), rows)) // BLOCK
    values, scales = _empty(matrix, columns, blocks * BLOCK), _empty_scales(matrix, columns, blocks)
    call = Call(_COLUMNS, len(offsets), rows, columns, strides_of(stack).stride, blocks * BLOCK)
    return _run(call, values, stack, scales, offsets=offsets, padded=padded), scales


def quantize_blocks(stack: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the values, their transposes, and a scale for each 128 x 128."""
    groups, rows, columns = stack.shape
    values, transposed = _empty(stack, groups, rows, columns), _empty(stack, groups, columns, rows)
    scales = _empty_scales(stack, groups, -(-rows // BLOCK), -(-columns // BLOCK))
    call = Call(_BLOCKS, groups, rows, columns)
    return _run(call, values, stack.resolve_neg().contiguous(), scales, transposed), transposed, scales


def _empty(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=fp8_of(like.device))


def _empty_scales(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.float32)


def _run(
    call: Call,
    values: Tensor,
    source: Tensor,
    scales: Tensor,
    transposed: Tensor | None = None,
    offsets: Tensor | None = None,
    padded: Tensor | None = None,
) -> Tensor:
    narrow = Operand(TYPES[values.dtype])
    kernel = kernel_for("quantize", source.device, narrow, narrow, source.dtype)
    return launch_once(kernel, call, values, [source, scales, transposed, offsets, padded])
