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
    MAX_TILES,
    as_count,
    check_limits,
    check_tensor,
)
from quilt_gemm._dtypes import INTEGERS, SCALES, as_float32, as_int32, autocast_dtype
from quilt_gemm._gradients import refuse_gradients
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
    batch_invariant: bool = False,
) -> Tensor:
    """Multiply each group's rows of `a` by the transpose of its matrix in `b`, in one launch.

    Args:
        a: [rows, K] with `offsets`, or [groups, capacity, K]. FP8 (e4m3fn or e4m3fnuz), float16 or bfloat16; under
            autocast also float32.
        b: [groups, N, K], of the same dtype; or four-bit weights from `from_gptq` and its kin, for a 16-bit `a`.
        offsets: integers [groups], the cumulative ends of the groups' rows. One group needs none. Offsets that fall
            or pass the last row are refused on the CPU. A GPU cannot wait to see them, and fills the result with NaN.
        counts: integers [groups], the rows in use of each group's capacity. The default is all of them.
        a_scale: for FP8: [] per tensor, [rows] or [rows, 1] per row, or [rows, ceil(K/128)] per block.
            With a three-dimensional `a`, "rows" stands for "groups, capacity". Scales are floats or e8m0.
        b_scale: goes with `a_scale`: [groups] per tensor, [groups, N] or [groups, N, 1] per column, or
            [groups, ceil(N/128), ceil(K/128)] per block. Blocks go only with blocks.
        out: where to write, shaped like `a` with N in place of K. Its rows of no group keep their values.
        out_dtype: bfloat16, float16 or float32. The default is that of `out`, or else of `a`; for FP8, bfloat16.
        k_batch: the most workgroups that may share one tile's K. By default a rule chooses.
        expected_rows: a hint of the mean group's rows, for choosing a kernel. The default is the most there can be.
        preset: the kernel to use, by a name from `presets`.
        batch_invariant: makes each row's bits independent of the other rows, their number and their order.

    Returns:
        The product, with zeros for rows of no group. Asking for its gradient is an error. A matrix whose last
        dimension is not contiguous is copied first.

    Raises:
        ValueError: an argument is bad. Nothing was written.
    """
    packed = b if isinstance(b, PackedWeights) else None
    matrix = b.values if isinstance(b, PackedWeights) else b
    cast = autocast_dtype(a, matrix)
    check_tensor("a", a, (*HALVES, torch.float32) if cast else (*FP8, *HALVES) if packed is None else HALVES)
    dtypes = [torch.uint8] if packed is not None else (*HALVES, torch.float32) if cast else [a.dtype]
    check_tensor("b", matrix, dtypes, like=("a", a))
    if (
        a.dim() not in (2, 3)
        or matrix.dim() != 3
        or not b.shape[-1] - (0 if packed is None else packed.slack) <= a.shape[-1] <= b.shape[-1]
        or a.shape[:-2] not in ((), b.shape[:1])
    ):
        expected = "a must be [rows, K] or [groups, capacity, K], and b [groups, N, K]"
        raise ValueError(f"{expected}, but they are {list(a.shape)} and {list(b.shape)}")
    k_batch, expected_rows = as_count("k_batch", k_batch), as_count("expected_rows", expected_rows)
    _check_sizes(math.prod(a.shape[:-1]), *b.shape, k_batch)
    _check_rows(a, len(matrix), offsets, counts)
    if not isinstance(preset, str | None):
        raise ValueError(f"preset ({preset!r}) must be a name")
    shape, out_dtypes = (*a.shape[:-1], b.shape[1]), (*HALVES, torch.float32)
    if out_dtype not in (None, *out_dtypes):
        raise ValueError(f"out_dtype ({out_dtype}) must be one of {list(out_dtypes)}")
    if out is not None:
        check_tensor("out", out, [out_dtype] if out_dtype else out_dtypes, like=("a", a), shapes=[shape])
    quant, a_scale, b_scale = _scales(a, matrix, a_scale, b_scale)
    if packed is not None:
        quant, b_scale = quant_of(packed), packed.scales

    # The kernel clears the rows after the last offset, which spares a pass over all the others.
    clear = out is None and offsets is not None and len(matrix) != 0
    if out is None:
        dtype = out_dtype or cast or (a.dtype if a.dtype in HALVES else torch.bfloat16)
        out = (a.new_zeros if counts is not None or len(matrix) == 0 else a.new_empty)(shape, dtype=dtype)
    refuse_gradients("grouped_gemm", out, [out, a, matrix, a_scale, b_scale])
    with torch.no_grad():
        if cast:
            a, matrix = a.to(cast), matrix.to(cast) if packed is None else matrix
        stacked_out, stacked_a = (out, a) if a.dim() == 3 else (out[None], a[None])
        grouped_gemm_into(
            stacked_out,
            stacked_a,
            matrix,
            a_scale,
            b_scale,
            as_int32(offsets),
            as_int32(counts),
            None if packed is None else packed.zero_points,
            None if packed is None else packed.order,
            0 if packed is None else packed.block,
            quant,
            k_batch,
            expected_rows,
            preset or "",
            bool(batch_invariant),
            clear,
        )
    return out


def _check_sizes(rows: int, groups: int, n: int, k: int, k_batch: int) -> None:
    """No preset has a tile smaller than 16 x 64, or cuts K finer than 32."""
    tiles = (rows // 16 + min(groups, rows)) * -(-n // 64) * max(min(k_batch, -(-k // 32)), 1)
    check_limits(
        ("the number of groups", groups, MAX_GROUPS),
        ("the number of rows", rows, MAX_EXTENT),
        ("N", n, MAX_EXTENT),
        ("K", k, MAX_EXTENT),
        ("the size of a, b or the result", max(rows * max(n, k), groups * n * k), MAX_ELEMENTS),
        ("the number of tiles of 16 x 64, times k_batch", tiles, MAX_TILES),
    )


def _check_rows(a: Tensor, groups: int, offsets: Tensor | None, counts: Tensor | None) -> None:
    for name, table, dimensions in (("offsets", offsets, 2), ("counts", counts, 3)):
        if table is None:
            continue
        if a.dim() != dimensions:
            raise ValueError(f"{name} goes with an a of {dimensions} dimensions, but a has shape {list(a.shape)}")
        check_tensor(name, table, INTEGERS, like=("a", a), shapes=[[groups]])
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
    if a_scale is None and b_scale is None:
        a_scale = b_scale = a.new_ones((), dtype=torch.float32)
    elif a_scale is None or b_scale is None:
        given, missing = ("b_scale", "a_scale") if a_scale is None else ("a_scale", "b_scale")
        raise ValueError(f"{given} is given without {missing}; if that is 1, give a tensor of 1")
    a_blocks, b_blocks = (*rows, -(-k // BLOCK)), (groups, -(-n // BLOCK), -(-k // BLOCK))
    check_tensor("a_scale", a_scale, SCALES, ("a", a), [(), (1,), (1, 1), rows, (*rows, 1), a_blocks])
    check_tensor("b_scale", b_scale, SCALES, ("a", a))
    stack = (len(a) if a.dim() == 3 else 1, rows[-1])
    # If K is one block, a scale for each block of a is one for each row too, and b_scale decides.
    if a_scale.shape == a_blocks and (a_blocks[-1] != 1 or b_scale.shape == b_blocks):
        check_tensor("b_scale", b_scale, SCALES, shapes=[b_blocks])
        return "ABQuantGrouped", as_float32(a_scale).expand(*stack, a_blocks[-1]), as_float32(b_scale)
    per_tensor = [(), (groups,), (groups, 1), (groups, 1, 1)]
    check_tensor("b_scale", b_scale, SCALES, shapes=[*per_tensor, (groups, n), (groups, n, 1), (groups, 1, n)])
    a_scale, b_scale = as_float32(a_scale), as_float32(b_scale)
    by_column = b_scale.flatten(1) if b_scale.dim() > 1 else b_scale.reshape(-1, 1)
    if a_scale.numel() == 1 and by_column.shape[1] == 1:
        return "TensorQuant", a_scale.reshape(1, 1, 1), by_column.expand(groups, 1)[..., None]
    by_row = a_scale.reshape(1, 1) if a_scale.numel() == 1 else a_scale.reshape(stack)
    return "RowColQuant", by_row.expand(stack)[..., None], by_column.expand(groups, n)[..., None]
