"""grouped_gemm, and the operators through which torch.compile sees it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import as_count
from quilt_gemm._dtypes import FLOATS, autocast_dtype
from quilt_gemm._gemm_plan import A, B, GemmPlan, result_dtype
from quilt_gemm._gradients import refuse_gradients
from quilt_gemm._packed import PackedWeights
from quilt_gemm._plan import needs_operator, plan_for
from quilt_gemm._weights import dtype_index, take_apart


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
        b: [groups, N, K], of the same dtype, and perhaps from `preshuffle`; or four-bit weights from `from_gptq` and
            its kin, for a 16-bit `a`.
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
    if out_dtype is not None and out_dtype not in FLOATS:
        raise ValueError(f"out_dtype ({out_dtype}) must be one of {list(FLOATS)}")
    if preset is not None and not isinstance(preset, str):
        raise ValueError(f"preset ({preset!r}) must be a name")
    weights, packing = take_apart("b_scale", b, b_scale)
    inputs = (a, a_scale, offsets, counts, *weights)
    dtypes = dtype_index(out_dtype), dtype_index(autocast_dtype(a, weights[0]))
    numbers = (
        *dtypes,
        as_count("k_batch", k_batch),
        as_count("expected_rows", expected_rows),
        int(bool(batch_invariant)),
        *packing,
    )
    traced = needs_operator((*inputs, out))
    plan = None if traced else _plan(inputs, out, preset or "", numbers)
    if out is not None:  # autograd may refuse to have it written
        refuse_gradients("grouped_gemm", out, (out, *inputs))
    if plan is not None:
        result = plan.run(inputs, out)
    else:
        with torch.no_grad():
            if out is not None:
                _write(out, list(inputs), preset or "", list(numbers))
            result = _multiply(list(inputs), preset or "", list(numbers)) if out is None else out
    if out is None:
        refuse_gradients("grouped_gemm", result, inputs)
    return result


def _plan(inputs: Any, out: Tensor | None, preset: str, numbers: Sequence[int]) -> GemmPlan:
    if numbers[4] and isinstance(inputs[A], Tensor) and inputs[A].data_ptr() % 16:  # the plan must copy it
        numbers = (*numbers[:4], 2, *numbers[5:])
    return plan_for(GemmPlan, (*inputs, out), (preset, *numbers))


@torch.library.custom_op("quilt::grouped_gemm", mutates_args=[])
def _multiply(inputs: Sequence[Tensor | None], preset: str, numbers: Sequence[int]) -> Tensor:
    return _plan(inputs, None, preset, numbers).run(inputs, None)


@_multiply.register_fake
def _(inputs: Any, _preset: str, numbers: Sequence[int]) -> Tensor:
    a: Tensor = inputs[A]
    return a.new_empty((*a.shape[:-1], inputs[B].shape[-2]), dtype=result_dtype(a.dtype, *numbers[:2]))


@torch.library.custom_op("quilt::grouped_gemm_into", mutates_args=["out"])
def _write(out: Tensor, inputs: Sequence[Tensor | None], preset: str, numbers: Sequence[int]) -> None:
    _plan(inputs, out, preset, numbers).run(inputs, out)
