"""grouped_gemm, and the checks of its arguments."""

import math

import torch
from torch import Tensor

from quilt_gemm._checks import (
    BLOCK,
    FP8,
    HALVES,
    MAX_ELEMENTS,
    MAX_EXTENT,
    MAX_GROUPS,
    check_count,
    check_limits,
    check_tensor,
)
from quilt_gemm._operator import grouped_gemm_into
from quilt_gemm._packed import PackedWeights, quant_of


def grouped_gemm(
    a: Tensor,
    b: Tensor | PackedWeights,
    offsets: Tensor | None = None,
    *,
    counts: Tensor | None = None,
    a_scale: Tensor | None = None,
    b_scale: Tensor | None = None,
    out: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    k_batch: int | None = None,
    expected_rows: int | None = None,
    preset: str | None = None,
) -> Tensor:
    """Multiply each group's rows of `a` by the transpose of its matrix in `b`, in one launch.

    Args:
        a: [rows, K] with `offsets`, or [groups, capacity, K]. FP8 (e4m3fn or e4m3fnuz), float16 or bfloat16.
        b: [groups, N, K], of the same dtype; or four-bit weights from `from_gptq` and its kin, for a 16-bit `a`.
        offsets: int32 [groups], the cumulative ends of the groups' rows. One group needs none.
        counts: int32 [groups], the rows in use of each group's capacity. The default is all of them.
        a_scale: float32, for FP8: [] per tensor, [rows] per row, or [rows, ceil(K/128)] per block.
            With a three-dimensional `a`, "rows" stands for "groups, capacity".
        b_scale: float32, for FP8: [groups] per tensor, [groups, N] per column, or
            [groups, ceil(N/128), ceil(K/128)] per block. Blocks go only with blocks.
        out: where to write, shaped like `a` with N in place of K.
        out_dtype: bfloat16, float16 or float32. The default is the dtype of `out`, or else bfloat16.
        k_batch: the most workgroups that may share one tile's K. By default a rule chooses.
        expected_rows: a hint of the mean group's rows, for choosing a kernel. The default is the most there can be.
        preset: the kernel to use, by a name from `presets`.

    Returns:
        The product. Rows that belong to no group are not written. Offsets and counts are clamped, never checked,
        because that would synchronize. A matrix whose last dimension is not contiguous is copied first.

    Raises:
        ValueError: an argument is bad. Nothing was written.
    """
    packed = b if isinstance(b, PackedWeights) else None
    matrix = b.values if isinstance(b, PackedWeights) else b
    check_tensor("a", a, (*FP8, *HALVES) if packed is None else HALVES)
    check_tensor("b", matrix, [a.dtype if packed is None else torch.uint8], like=("a", a))
    if (
        a.dim() not in (2, 3)
        or matrix.dim() != 3
        or not b.shape[-1] - (0 if packed is None else packed.slack) <= a.shape[-1] <= b.shape[-1]
        or a.shape[:-2] not in ((), b.shape[:1])
    ):
        expected = "a must be [rows, K] or [groups, capacity, K], and b [groups, N, K]"
        raise ValueError(f"{expected}, but they are {list(a.shape)} and {list(b.shape)}")
    groups, n, k = b.shape
    check_limits(
        ("the number of groups", groups, MAX_GROUPS),
        ("the number of rows", a.shape[-2], MAX_EXTENT),
        ("N", n, MAX_EXTENT),
        ("K", k, MAX_EXTENT),
        ("the size of a, b or the result", max(math.prod(a.shape[:-1]) * max(n, k), groups * n * k), MAX_ELEMENTS),
    )
    _check_rows(a, len(matrix), offsets, counts)
    quant, a_scale, b_scale = _scales(a, matrix, a_scale, b_scale)
    if packed is not None:
        quant, b_scale = quant_of(packed), packed.scales
    check_count("k_batch", k_batch)
    check_count("expected_rows", expected_rows)
    if not isinstance(preset, str | None):
        raise ValueError(f"preset ({preset!r}) must be a name")

    shape, out_dtypes = (*a.shape[:-1], b.shape[1]), (*HALVES, torch.float32)
    if out_dtype not in (None, *out_dtypes):
        raise ValueError(f"out_dtype ({out_dtype}) must be one of {list(out_dtypes)}")
    if out is None:
        out = a.new_empty(shape, dtype=out_dtype or torch.bfloat16)
    check_tensor("out", out, [out_dtype] if out_dtype else out_dtypes, like=("a", a), shapes=[shape])
    stacked_out, stacked_a = (out, a) if a.dim() == 3 else (out[None], a[None])
    grouped_gemm_into(
        stacked_out,
        stacked_a,
        matrix,
        a_scale,
        b_scale,
        offsets,
        counts,
        None if packed is None else packed.zero_points,
        None if packed is None else packed.order,
        0 if packed is None else packed.block,
        quant,
        k_batch or 0,
        expected_rows or 0,
        preset or "",
    )
    return out


def _check_rows(a: Tensor, groups: int, offsets: Tensor | None, counts: Tensor | None) -> None:
    for name, table, dimensions in (("offsets", offsets, 2), ("counts", counts, 3)):
        if table is None:
            continue
        if a.dim() != dimensions:
            raise ValueError(f"{name} goes with an a of {dimensions} dimensions, but a has shape {list(a.shape)}")
        check_tensor(name, table, [torch.int32], like=("a", a), shapes=[[groups]])
    if a.dim() == 2 and offsets is None and groups != 1:
        raise ValueError(f"offsets is needed to divide the rows of a among {groups} groups")


def _scales(
    a: Tensor, b: Tensor, a_scale: Tensor | None, b_scale: Tensor | None
) -> tuple[str, Tensor | None, Tensor | None]:
    """Name the QuantType that the shapes of the scales mean, and give them three dimensions."""
    if a.dtype not in FP8:
        if a_scale is not None or b_scale is not None:
            raise ValueError(f"a_scale and b_scale go with FP8, but a has dtype {a.dtype}")
        return "NoQuant", None, None

    rows, (groups, n, k) = a.shape[:-1], b.shape
    n_blocks, k_blocks = -(-n // BLOCK), -(-k // BLOCK)
    a_scale = a.new_ones((), dtype=torch.float32) if a_scale is None else a_scale
    b_scale = a.new_ones(groups, dtype=torch.float32) if b_scale is None else b_scale
    check_tensor("a_scale", a_scale, [torch.float32], like=("a", a), shapes=[[], rows, [*rows, k_blocks]])
    stack = (len(a) if a.dim() == 3 else 1, rows[-1])
    if a_scale.dim() == a.dim():
        check_tensor("b_scale", b_scale, [torch.float32], like=("a", a), shapes=[[groups, n_blocks, k_blocks]])
        return "ABQuantGrouped", a_scale.expand(*stack, k_blocks), b_scale
    check_tensor("b_scale", b_scale, [torch.float32], like=("a", a), shapes=[[groups], [groups, n]])
    if a_scale.dim() == 0 and b_scale.dim() == 1:
        return "TensorQuant", a_scale.expand(1, 1, 1), b_scale[:, None, None]
    by_column = b_scale if b_scale.dim() == 2 else b_scale[:, None].expand(groups, n)
    return "RowColQuant", a_scale.expand(stack)[..., None], by_column[..., None]
