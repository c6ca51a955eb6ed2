"""Checks the tensors of grouped_gemm, and plans its launch."""

import ctypes
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from quilt_gemm._checks import (
    BYTES,
    FP8,
    HALVES,
    MAX_ELEMENTS,
    MAX_EXTENT,
    MAX_GROUPS,
    MAX_TILES,
    check_limits,
    check_offsets,
    check_tensor,
)
from quilt_gemm._dtypes import FLOATS, INTEGERS, as_bytes, as_int32
from quilt_gemm._gemm_scales import Reading, read_activations, read_scales
from quilt_gemm._kernels import MX, RUNS, TYPES, Operand, is_hopper, kernel_for
from quilt_gemm._library import Strides, integers
from quilt_gemm._operands import Operands, has_lines, lies_transposed, stacked, strides_of
from quilt_gemm._overlap import Apart
from quilt_gemm._plan import Launch, Tensors, allocator, plan_for
from quilt_gemm._weights import MXFP4, NVFP4, PARTS, Packing
from quilt_gemm._widen import widen

NAMES = ("a", "a_scale", "offsets", "counts", *(f"b{part}" for part in PARTS))  # a call's tensors, before `out`
A, A_SCALE, OFFSETS, COUNTS, B, B_SCALE, ZERO_POINTS, ORDER, FACTORS = range(len(NAMES))
_FEW_ROWS = 16  # up to here Hopper has a cheaper way to decode four bits, for 16-bit activations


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
        a, _, offsets, counts, b, b_scale, _, order, _ = inputs
        check_operands(a, b, offsets, counts, packing, options.autocast >= 0, options.k_batch)
        groups, n, _ = packing.shape(b)
        self.shape = (*a.shape[:-1], n)
        self.dtype = result_dtype(a.dtype, options.out_dtype, options.autocast)
        if out is not None:
            check_tensor("out", out, [self.dtype] if options.out_dtype >= 0 else FLOATS, ("a", a), [self.shape])
            self.dtype = out.dtype
        dtype = FLOATS[options.autocast] if options.autocast >= 0 else a.dtype
        left, right, a_scales, b_scales = _read_operands(inputs, packing, options, dtype)
        if dtype in FP8 and left.type == "Bf16":
            dtype = torch.bfloat16
        self.folds_scales = a_scales.scales == MX and left.scales != MX

        self.checks_offsets = offsets is not None and offsets.is_cpu  # a GPU cannot wait for that, and gives NaN
        self.launch: Launch | None = None
        # The kernel clears the rows after the last offset, which spares a pass over all the others.
        self.allocate = allocator(self.dtype, a.device, zeros=counts is not None or groups == 0)
        if math.prod(self.shape) == 0:
            return
        self.apart = None if out is None else Apart(out, dict(zip(NAMES, inputs, strict=True)))
        self.in_place = out is None or (has_lines(stacked(out)) and not out.is_neg())
        kernel = kernel_for("grouped_gemm", a.device, left, right, self.dtype)
        operands = Operands(_with_wide_a(inputs) if self.folds_scales else inputs)
        cast = partial(Tensor.to, dtype=dtype)
        for index in (OFFSETS, COUNTS, ZERO_POINTS, ORDER, FACTORS):
            operands.table(index, as_int32 if index < B else stacked)
        call = Call(
            a=(operands.aligned_matrix if options.batch_invariant else operands.matrix)(A, cast),
            b=operands.matrix(B, cast if b.dtype in FLOATS else stacked, right.layout),
            a_scale=operands.scales(A_SCALE, a_scales.convert, left),
            b_scale=operands.scales(B_SCALE, b_scales.convert, right),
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
            **packing.scale_block(b_scale, left),
        )
        self.launch = Launch(kernel, call, operands, a.device)

    def run(self, inputs: Any, out: Tensor | None) -> Tensor:
        if self.checks_offsets:
            check_offsets(inputs[OFFSETS], self.shape[0])
        read = _with_wide_a(inputs) if self.folds_scales else inputs
        if out is None:
            out = self.allocate(self.shape)
            if self.launch is not None:
                self.launch(out, read, self._bytes_to_write)
        elif self.launch is not None and self.apart is not None:
            self.apart.check(out, inputs)
            if self.in_place:
                self.launch(out, read, self._bytes_to_write)
                torch.autograd.graph.increment_version(out)
            else:
                with torch.no_grad():  # it starts as a copy, so that rows of no group keep their values
                    self.launch(result := out.clone(memory_format=torch.contiguous_format), read, self._bytes_to_write)
                    out.copy_(result)
        return out

    def _bytes_to_write(self, inputs: Tensors) -> int:
        counts = inputs[COUNTS]
        rows = math.prod(self.shape[:-1]) if counts is None else int(counts.clamp(0, self.shape[1]).sum())
        return int(rows * self.shape[-1] * self.dtype.itemsize)


def gemm_plan(inputs: Any, out: Tensor | None, preset: str, numbers: Sequence[int]) -> GemmPlan:
    if numbers[4] and isinstance(inputs[A], Tensor) and inputs[A].data_ptr() % 16:  # the plan must copy it
        numbers = (*numbers[:4], 2, *numbers[5:])
    return plan_for(GemmPlan, (*inputs, out), (preset, *numbers))


def check_operands(
    a: Tensor, b: Tensor, offsets: Any, counts: Any, packing: Packing, cast: bool = False, k_batch: int = 0
) -> None:
    check_tensor("a", a, FLOATS if cast else (*FP8, *HALVES) if packing.format else (*BYTES, *HALVES))
    narrower = BYTES if a.dtype in FLOATS and not packing.preshuffled else ()
    check_tensor("b", b, [torch.uint8] if packing.format else [*(FLOATS if cast else [a.dtype]), *narrower], ("a", a))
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
    tiles = (rows // 16 + min(groups, rows)) * -(-n // 64) * max(min(k_batch, -(-k // 32)), 1)
    check_limits(
        ("the number of groups", groups, MAX_GROUPS),
        ("the number of rows", rows, MAX_EXTENT),
        ("N", n, MAX_EXTENT),
        ("K", k, MAX_EXTENT),
        ("the size of a, b or the result", max(rows * max(n, k), groups * n * k), MAX_ELEMENTS),
        ("the number of tiles of 16 x 64, times k_batch", tiles, MAX_TILES),
    )
    _check_rows(a, groups, offsets, counts)


def _check_rows(a: Tensor, groups: int, offsets: Tensor | None, counts: Tensor | None) -> None:
    for name, table, dimensions in (("offsets", offsets, 2), ("counts", counts, 3)):
        if table is None:
            continue
        if a.dim() != dimensions:
            raise ValueError(f"{name} goes with an a of {dimensions} dimensions, but a has shape {list(a.shape)}")
        check_tensor(name, table, INTEGERS, like=("a", a), shapes=[[groups]])
    if a.dim() == 2 and offsets is None and groups != 1:
        raise ValueError(f"offsets is needed to divide the rows of a among {groups} groups")


def _read_operands(
    inputs: Any, packing: Packing, options: Options, dtype: torch.dtype
) -> tuple[Operand, Operand, Reading, Reading]:
    """FP8 activations are widened to bf16, which is exact, if the weights decode only to that or do so faster."""
    a, a_scale, _, _, b, b_scale, *_ = inputs
    if packing.format:
        a_scales = read_activations(a, a_scale) if dtype in FP8 else read_scales(a, a, a_scale, None)[0]
        b_scales, narrow = Reading(), packing.under_fp8(inputs[B:]) if dtype in FP8 else None
        rows = options.expected_rows or math.prod(a.shape[:-1]) / max(len(b), 1)
        few = rows <= _FEW_ROWS and not (options.batch_invariant or options.preset or a_scales.scales.vary)
        widens = narrow is None or (is_hopper(a) and (few or narrow == MXFP4 or a_scales.scales == MX))
        right = packing.operand(b_scale) if widens or narrow is None else narrow
        if right == NVFP4 and a_scales.scales == RUNS:
            raise ValueError("a_scale has floats for blocks, but over nvfp4 it must be for each row, or MX's")
    else:
        a_scales, b_scales = read_scales(a, b, a_scale, b_scale)
        widens = a_scales.scales == MX and is_hopper(a) and not packing.preshuffled
        # The presets' names and their promises are for weights that have K contiguous.
        free = not (options.preset or options.k_batch > 1 or options.batch_invariant)
        layout = "Preshuffled" if packing.preshuffled else "Transposed" if free and lies_transposed(b) else ""
        right = Operand(TYPES[dtype if b.dtype in FLOATS else b.dtype], b_scales.scales, layout)
    if widens and dtype in FP8:
        return Operand("Bf16") if a_scales.scales == MX else Operand("Bf16", a_scales.scales), right, a_scales, b_scales
    return Operand(TYPES[dtype], a_scales.scales), right, a_scales, b_scales


def _with_wide_a(inputs: Any) -> Tensors:
    a = inputs[A]
    parts = stacked(a), stacked(as_bytes(inputs[A_SCALE])), None, None, None
    return widen(parts, Packing(), MX, a.shape[-1], torch.bfloat16).view(a.shape), None, *inputs[OFFSETS:]
