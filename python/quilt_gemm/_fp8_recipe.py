"""Runs all three products of a 16-bit grouped_gemm in FP8, with the blocks of DeepSeek-V3."""

from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import BLOCK
from quilt_gemm._gemm_operators import gradient_of_b, product
from quilt_gemm._gemm_plan import check_operands
from quilt_gemm._gradients import refuse_gradients
from quilt_gemm._kernels import fp8_of
from quilt_gemm._quantize import quantize_blocks, quantize_rows
from quilt_gemm._weights import Packing


@torch.library.custom_op("quilt::fp8_grouped_gemm", mutates_args=[])
def multiply_in_fp8(
    a: Tensor, b: Tensor, offsets: Tensor | None, counts: Tensor | None, dtype: torch.dtype, expected_rows: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The backward pass takes the second and third results: the bytes of the transposes of `b`, and the scales."""
    check_operands(a, b, offsets, counts, Packing())
    if b.mT.is_contiguous() and not b.is_contiguous():
        transposed, values, scales = quantize_blocks(b.mT)
        scales = scales.mT.contiguous()
    else:
        values, transposed, scales = quantize_blocks(b)
    return _by_blocks(a, values, scales, offsets, counts, dtype, expected_rows), transposed.view(torch.uint8), scales


@multiply_in_fp8.register_fake
def _(a: Tensor, b: Tensor, _offsets: Any, _counts: Any, dtype: torch.dtype, _expected_rows: int) -> Any:
    groups, n, k = b.shape
    scales = b.new_empty((groups, (n + BLOCK - 1) // BLOCK, (k + BLOCK - 1) // BLOCK), dtype=torch.float32)
    return a.new_empty((*a.shape[:-1], n), dtype=dtype), b.new_empty((groups, k, n), dtype=torch.uint8), scales


def _by_blocks(
    a: Tensor, b: Tensor, b_scale: Tensor, offsets: Any, counts: Any, dtype: torch.dtype, expected_rows: int
) -> Tensor:
    values, scales = quantize_rows(a.flatten(0, -2))
    both = scales.view(*a.shape[:-1], scales.shape[1]), b_scale
    return product(values.view(a.shape), b, offsets, counts, both, dtype, expected_rows)


@torch.library.custom_op("quilt::fp8_grouped_gemm_backward", mutates_args=[])
def _gradient_of_a(
    gradient: Tensor,
    transposed: Tensor,
    scales: Tensor,
    offsets: Tensor | None,
    counts: Tensor | None,
    expected_rows: int,
) -> Tensor:
    values = transposed.view(fp8_of(transposed.device))
    return _by_blocks(gradient, values, scales.mT, offsets, counts, gradient.dtype, expected_rows)


@_gradient_of_a.register_fake
def _(gradient: Tensor, transposed: Tensor, *_others: Any) -> Tensor:
    return gradient.new_empty((*gradient.shape[:-1], transposed.shape[1]))


def _keep(ctx: Any, inputs: Any, output: Any) -> None:
    a, b, offsets, counts, _, ctx.expected_rows = inputs
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(a, b, *output[1:], offsets, counts)


def _backward(ctx: Any, gradient: Tensor | None, *_unused: Any) -> Any:
    a, b, transposed, scales, offsets, counts = ctx.saved_tensors
    of_a = of_b = None
    with torch.no_grad():
        if gradient is not None and ctx.needs_input_grad[0]:
            of_a = _gradient_of_a(gradient.to(a.dtype), transposed, scales, offsets, counts, ctx.expected_rows)
        if gradient is not None and ctx.needs_input_grad[1]:
            of_b = gradient_of_b(gradient.to(a.dtype), a, offsets, counts, b.stride(2) != 1, fp8=True).detach()
    for result in (of_a, of_b):
        if result is not None:
            refuse_gradients("grouped_gemm", "of its gradient, with a recipe", result, (gradient, a, b))
    return of_a, of_b, None, None, None, None


multiply_in_fp8.register_autograd(_backward, setup_context=_keep)
