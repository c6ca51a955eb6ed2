"""grouped_gemm: one product for each group of rows."""

import torch
from torch import Tensor

from quilt_gemm._checks import HALVES, as_count, check_recipe, check_tensor
from quilt_gemm._dtypes import FLOATS, autocast_dtype
from quilt_gemm._fp8_recipe import multiply_in_fp8
from quilt_gemm._gemm_operators import multiply, write
from quilt_gemm._gemm_plan import gemm_plan
from quilt_gemm._gradients import is_tracked, is_transformed, refuse_gradients, without_gaps
from quilt_gemm._packed import PackedWeights
from quilt_gemm._plan import needs_operator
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
    recipe: str | None = None,
) -> Tensor:
    """Multiply each group's rows of `a` by the transpose of its matrix in `b`, in one launch.

    Args:
        a: [rows, K] with `offsets`, or [groups, capacity, K]. FP8 (e4m3fn or e4m3fnuz), int8, float16 or bfloat16;
            under autocast also float32.
        b: [groups, N, K], with K or N contiguous. It has the same dtype, and may come from `preshuffle`; or under a
            16-bit `a` it is FP8 or int8; or it is four-bit weights from `from_gptq` and its kin, under floats.
        offsets: integers [groups], the cumulative ends of the groups' rows. One group needs none. Offsets that fall
            or pass the last row are refused on the CPU. A GPU cannot wait to see them, and fills the result with NaN.
        counts: integers [groups], the rows in use of each group's capacity. The default is all of them.
        a_scale: for 8 bits: [] per tensor, [rows] or [rows, 1] per row, [rows, ceil(K/128)] per block, or MXFP8's e8m0
            [rows, ceil(K/32)]. With a three-dimensional `a`, "rows" stands for "groups, capacity". Scales are floats
            or e8m0.
        b_scale: for 8 bits: [groups] per tensor, [groups, N] or [groups, N, 1] per column,
            [groups, ceil(N/128), ceil(K/128)] per block, or MXFP8's [groups, N, ceil(K/32)]. Under an 8-bit `a`,
            blocks go only with blocks, and MXFP8 with MXFP8. Under 16 bits it may also be [groups, N, K/G], for a G
            of 32, 64 or 128.
        out: where to write, shaped like `a` with N in place of K. Its rows of no group keep their values.
        out_dtype: bfloat16, float16 or float32. The default is that of `out`, or else of `a`; for 8 bits, bfloat16.
        k_batch: the most workgroups that may share one tile's K. By default a rule chooses.
        expected_rows: a hint of the mean group's rows, for choosing a kernel. The default is the most there can be.
        preset: the kernel to use, by a name from `presets`.
        batch_invariant: makes each row's bits independent of the other rows, their number and their order.
        recipe: "fp8_blocks" quantizes 16-bit operands and gradients to FP8 for all three products of training, in
            blocks of 1 x 128, and for `b` of 128 x 128.

    Returns:
        The product, with zeros for rows of no group. Without `out` it has gradients for a 16-bit `a` and `b`, and for
        such an `a` through quantized weights. Asking for any other is an error.

    Raises:
        ValueError: an argument is bad. Nothing was written.
    """
    if out_dtype is not None and out_dtype not in FLOATS:
        raise ValueError(f"out_dtype ({out_dtype}) must be one of {list(FLOATS)}")
    if preset is not None and not isinstance(preset, str):
        raise ValueError(f"preset ({preset!r}) must be a name")
    if recipe is not None:
        check_recipe(recipe)
        if any(given is not None for given in (a_scale, b_scale, out, k_batch, preset)) or batch_invariant:
            raise ValueError("recipe goes with no a_scale, b_scale, out, k_batch, preset or batch_invariant")
        return _with_recipe(a, b, offsets, counts, out_dtype, as_count("expected_rows", expected_rows))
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
    if out is None and (is_tracked(inputs) or (traced and not is_transformed())):
        if not traced:  # it names a bad argument better than the operator would
            gemm_plan(inputs, None, preset or "", numbers)
        return multiply(*without_gaps(inputs), preset or "", list(numbers))  # type: ignore[no-any-return]
    plan = None if traced else gemm_plan(inputs, out, preset or "", numbers)
    if out is not None:  # autograd may refuse to have it written
        refuse_gradients("grouped_gemm", "with out", out, (out, *inputs))
    if plan is not None:
        result = plan.run(inputs, out)
    else:
        with torch.no_grad():
            if out is not None:
                write(out, list(inputs), preset or "", list(numbers))
            result = multiply(*without_gaps(inputs), preset or "", list(numbers)) if out is None else out
    if out is None and is_transformed():
        refuse_gradients("grouped_gemm", "", result, inputs)
    return result


def _with_recipe(
    a: Tensor, b: object, offsets: Tensor | None, counts: Tensor | None, out_dtype: torch.dtype | None, rows: int
) -> Tensor:
    dtype = autocast_dtype(a, b)
    check_tensor("a", a, HALVES if dtype is None else FLOATS)
    check_tensor("b", b, [a.dtype] if dtype is None else FLOATS)
    assert isinstance(b, Tensor)
    dtype, transformed = dtype or a.dtype, is_transformed()
    with torch.set_grad_enabled(torch.is_grad_enabled() and not transformed):
        result: Tensor = multiply_in_fp8(a.to(dtype), b.to(dtype), offsets, counts, out_dtype or dtype, rows)[0]
    if transformed:
        refuse_gradients("grouped_gemm", "", result, (a, b))
    return result
