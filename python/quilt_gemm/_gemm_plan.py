"""Checks the tensors of grouped_gemm, and plans its launch."""

import ctypes
import math
from functools import partial
from typing import Any, NamedTuple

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
    check_limits,
    check_tensor,
)
from quilt_gemm._dtypes import FLOATS, INTEGERS, SCALES, as_bytes, as_float32, as_int32
from quilt_gemm._kernels import keeps_e8m0, kernel_for
from quilt_gemm._library import Strides, integers
from quilt_gemm._operands import Convert, Operands, has_lines, stacked, strides_of
from quilt_gemm._overlap import Apart
from quilt_gemm._plan import Launch, Tensors, allocator
from quilt_gemm._weights import Packing

NAMES = ("a", "a_scale", "offsets", "counts", "b", "b_scale", "zero_points", "order")  # a call's tensors, before `out`
A, A_SCALE, OFFSETS, COUNTS, B, B_SCALE, ZERO_POINTS, ORDER = range(len(NAMES))


class Options(NamedTuple):
    """A Packing's fields follow these in a call's options."""

    preset: str
    out_dtype: int  # these two are a dtype_index
    autocast: int
    k_batch: int
    expected_rows: int
    batch_invariant: int  # 2 if `a` is not aligned


class Call(ctypes.Structure):
    _fields_ = (
        *((name, Strides) for name in ("a", "b", "a_scale", "b_scale", "out")),
        *integers(
            "groups m n k order_length scale_block scale_type k_batch expected_rows batch_invariant clear_unused_rows"
        ),
        ("preset", ctypes.c_char_p),
    )


def result_dtype(a: torch.dtype, out_dtype: int, autocast: int) -> torch.dtype:
    chosen = out_dtype if out_dtype >= 0 else autocast
    return FLOATS[chosen] if chosen >= 0 else a if a in HALVES else torch.bfloat16


class GemmPlan:
    def __init__(self, tensors: Any, fields: Any) -> None:
        *inputs, out = tensors
        options, packing = Options(*fields[:-5]), Packing(*fields[-5:])
        a, a_scale, offsets, counts, b, b_scale, _, order = inputs
        _check_matrices(a, b, packing, options)
        groups, n, _ = packing.shape(b)
        _check_rows(a, groups, offsets, counts)
        self.shape = (*a.shape[:-1], n)
        self.dtype = result_dtype(a.dtype, options.out_dtype, options.autocast)
        if out is not None:
            check_tensor("out", out, [self.dtype] if options.out_dtype >= 0 else FLOATS, ("a", a), [self.shape])
            self.dtype = out.dtype
        quant, a_scales, b_scales = _read_scales(a, b, a_scale, None if packing.format else b_scale)
        quant = packing.quant(b_scale) if packing.format else quant

        self.checks_offsets = offsets is not None and offsets.is_cpu  # a GPU cannot wait for that, and gives NaN
        self.launch: Launch | None = None
        # The kernel clears the rows after the last offset, which spares a pass over all the others.
        self.allocate = allocator(self.dtype, a.device, zeros=counts is not None or groups == 0)
        if math.prod(self.shape) == 0:
            return
        self.apart = None if out is None else Apart(out, dict(zip(NAMES, inputs, strict=True)))
        self.in_place = out is None or (has_lines(stacked(out)) and not out.is_neg())
        dtype = FLOATS[options.autocast] if options.autocast >= 0 else a.dtype
        kernel = kernel_for("grouped_gemm", a.device, dtype, quant, self.dtype, bool(packing.preshuffled))
        operands = Operands(inputs)
        cast = partial(Tensor.to, dtype=dtype)
        for index, convert in ((OFFSETS, as_int32), (COUNTS, as_int32), (ZERO_POINTS, stacked), (ORDER, stacked)):
            operands.table(index, convert)
        call = Call(
            a=(operands.aligned_matrix if options.batch_invariant else operands.matrix)(A, cast),
            b=operands.matrix(B, stacked if packing.format else cast, bool(packing.preshuffled)),
            a_scale=operands.scales(A_SCALE, a_scales, "none" if packing.format else quant),
            b_scale=operands.scales(B_SCALE, b_scales, quant),
            out=strides_of(
                stacked(out if out is not None and self.in_place else torch.empty(self.shape, device="meta"))
            ),
            groups=groups,
            m=a.shape[-2],
            n=n,
            k=a.shape[-1],
            order_length=0 if order is None else order.shape[1],
            k_batch=options.k_batch,
            expected_rows=options.expected_rows,
            batch_invariant=options.batch_invariant,
            clear_unused_rows=out is None and offsets is not None,
            preset=options.preset.encode(),
            **packing.scale_block(b_scale),
        )
        self.launch = Launch(kernel, call, operands, a.device)

    def run(self, inputs: Any, out: Tensor | None) -> Tensor:
        if self.checks_offsets:
            _check_offsets(inputs[OFFSETS], self.shape[0])
        if out is None:
            out = self.allocate(self.shape)
            if self.launch is not None:
                self.launch(out, inputs, self._bytes_to_write)
        elif self.launch is not None and self.apart is not None:
            self.apart.check(out, inputs)
            if self.in_place:
                self.launch(out, inputs, self._bytes_to_write)
                torch.autograd.graph.increment_version(out)
            else:
                with torch.no_grad():  # it starts as a copy, so that rows of no group keep their values
                    self.launch(
                        result := out.clone(memory_format=torch.contiguous_format), inputs, self._bytes_to_write
                    )
                    out.copy_(result)
        return out

    def _bytes_to_write(self, inputs: Tensors) -> int:
        counts = inputs[COUNTS]
        rows = math.prod(self.shape[:-1]) if counts is None else int(counts.clamp(0, self.shape[1]).sum())
        return int(rows * self.shape[-1] * self.dtype.itemsize)


def _check_matrices(a: Tensor, b: Tensor, packing: Packing, options: Options) -> None:
    cast = options.autocast >= 0
    check_tensor("a", a, FLOATS if cast else HALVES if packing.format else (*FP8, *HALVES))
    check_tensor("b", b, [torch.uint8] if packing.format else FLOATS if cast else [a.dtype], like=("a", a))
    if (
        a.dim() not in (2, 3)
        or b.dim() != 3
        or not packing.has_depth(b, a.shape[-1])
        or a.shape[:-2] not in ((), b.shape[:1])
    ):
        expected = "a must be [rows, K] or [groups, capacity, K], and b [groups, N, K]"
        raise ValueError(f"{expected}, but they are {list(a.shape)} and {list(packing.shape(b))}")
    rows, (groups, n, k) = math.prod(a.shape[:-1]), packing.shape(b)
    # No preset has a tile smaller than 16 x 64, or cuts K finer than 32.
    tiles = (rows // 16 + min(groups, rows)) * -(-n // 64) * max(min(options.k_batch, -(-k // 32)), 1)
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


def _check_offsets(offsets: Tensor, rows: int) -> None:
    ends = offsets.long()
    if (bad := (ends.diff(prepend=ends.new_zeros(1)) < 0) | (ends < 0) | (ends > rows)).any():
        group = int(bad.nonzero()[0])
        raise ValueError(
            f"offsets[{group}] is {int(ends[group])}, but offsets are the groups' cumulative ends, which never fall "
            f"and lie from 0 to the {rows} rows of a; make them from sizes with cumsum"
        )


def _read_scales(
    a: Tensor, b: Tensor, a_scale: Tensor | None, b_scale: Tensor | None
) -> tuple[str, Convert | None, Convert | None]:
    """Return the key in QUANTS that the scales' shapes mean, and what makes each of them a stack of its dtype."""
    if a.dtype not in FP8:
        if a_scale is not None or b_scale is not None:
            raise ValueError(f"a_scale and b_scale go with FP8, but a has dtype {a.dtype}")
        return "none", None, None
    rows, (groups, n, k), device = a.shape[:-1], b.shape, a.device
    if a_scale is None and b_scale is None:
        return "tensor", lambda _: torch.ones(1, 1, 1, device=device), lambda _: torch.ones(1, 1, 1, device=device)
    if a_scale is None or b_scale is None:
        given, missing = ("b_scale", "a_scale") if a_scale is None else ("a_scale", "b_scale")
        raise ValueError(f"{given} is given without {missing}; if that is 1, give a tensor of 1")

    a_blocks, b_blocks = (*rows, -(-k // BLOCK)), (groups, -(-n // BLOCK), -(-k // BLOCK))
    check_tensor("a_scale", a_scale, SCALES, ("a", a), [(), (1,), (1, 1), rows, (*rows, 1), a_blocks])
    check_tensor("b_scale", b_scale, SCALES, ("a", a))
    # If K is one block, a scale for each block of a is one for each row too, and b_scale decides.
    if a_scale.shape == a_blocks and (a_blocks[-1] != 1 or b_scale.shape == b_blocks):
        check_tensor("b_scale", b_scale, SCALES, shapes=[b_blocks])
        if keeps_e8m0(a_scale, b_scale):
            return "blocks_e8m0", lambda scale: stacked(as_bytes(scale)), as_bytes
        return "blocks", lambda scale: stacked(as_float32(scale)), as_float32
    per_tensor = [(), (groups,), (groups, 1), (groups, 1, 1)]
    check_tensor("b_scale", b_scale, SCALES, shapes=[*per_tensor, (groups, n), (groups, n, 1), (groups, 1, n)])

    def spread(given: tuple[int, int], wanted: tuple[int, int]) -> Convert:
        return lambda scale: as_float32(scale).reshape(given).expand(wanted)[..., None]

    every_row = (len(a) if a.dim() == 3 else 1, rows[-1])
    by_row = (1, 1) if a_scale.numel() == 1 else every_row
    by_column = (len(b_scale), math.prod(b_scale.shape[1:])) if b_scale.dim() else (1, 1)
    if by_row == (1, 1) and by_column[1] == 1:
        return "tensor", spread(by_row, by_row), spread(by_column, (groups, 1))
    return "rowcol", spread(by_row, every_row), spread(by_column, (groups, n))
