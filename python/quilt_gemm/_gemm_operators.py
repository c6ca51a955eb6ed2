"""The operators through which autograd and torch.compile see grouped_gemm, with their backward passes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import BYTES, HALVES
from quilt_gemm._dtypes import FLOATS
from quilt_gemm._gemm_plan import B_SCALE, COUNTS, NAMES, OFFSETS, A, B, Options, gemm_plan, result_dtype
from quilt_gemm._gemm_scales import read_scales
from quilt_gemm._gradients import refusal, with_gaps, without_gaps
from quilt_gemm._kernels import UNSCALED
from quilt_gemm._weight_gradient import outer_products
from quilt_gemm._weights import Packing, dtype_index
from quilt_gemm._widen import widen


@torch.library.custom_op("quilt::grouped_gemm", mutates_args=[])
def multiply(tensors: Sequence[Tensor], places: Sequence[int], preset: str, numbers: Sequence[int]) -> Tensor:
    inputs = with_gaps(tensors, places, len(NAMES))
    return gemm_plan(inputs, None, preset, numbers).run(inputs, None)


@multiply.register_fake
def _(tensors: Sequence[Tensor], places: Sequence[int], _preset: str, numbers: Sequence[int]) -> Tensor:
    a, b = tensors[0], tensors[list(places).index(B)]
    return a.new_empty((*a.shape[:-1], b.shape[-2]), dtype=result_dtype(a.dtype, *numbers[:2]))


@torch.library.custom_op("quilt::grouped_gemm_into", mutates_args=["out"])
def write(out: Tensor, inputs: Sequence[Tensor | None], preset: str, numbers: Sequence[int]) -> None:
    gemm_plan(inputs, out, preset, numbers).run(inputs, out)


@torch.library.custom_op("quilt::widen_b", mutates_args=[])
def _widen_b(inputs: Sequence[Tensor | None], numbers: Sequence[int], dtype: torch.dtype) -> Tensor:
    parts: Any = list(inputs[B:])
    a, packing = inputs[A], Packing(*numbers[-5:])
    assert a is not None
    if packing.format or parts[0].dtype not in BYTES:
        return widen(parts, packing, UNSCALED, a.shape[-1], dtype)
    block, convert = read_scales(a, parts[0], None, inputs[B_SCALE])[1]
    return widen([parts[0], convert(parts[1]), *parts[2:]], packing, block, a.shape[-1], dtype)


@_widen_b.register_fake
def _(inputs: Any, _numbers: Sequence[int], dtype: torch.dtype) -> Any:
    return inputs[B].new_empty((*inputs[B].shape[:2], inputs[A].shape[-1]), dtype=dtype)


def product(
    a: Tensor,
    b: Tensor,
    offsets: Tensor | None,
    counts: Tensor | None,
    scales: tuple[Tensor | None, Tensor | None] = (None, None),
    dtype: torch.dtype | None = None,
    expected_rows: int = 0,
) -> Tensor:
    """This is grouped_gemm for plain weights, whose arguments are known to be good."""
    numbers = [dtype_index(dtype), -1, 0, expected_rows, 0, *Packing()]
    result: Tensor = multiply(*without_gaps([a, scales[0], offsets, counts, b, scales[1]]), "", numbers)
    return result


def gradient_of_b(
    gradient: Tensor, a: Tensor, offsets: Tensor | None, counts: Tensor | None, transposed: bool, fp8: bool = False
) -> Tensor:
    """The result has N contiguous if it is `transposed`. Groups may be given in any of grouped_gemm's ways."""
    if counts is not None:
        unused = torch.arange(a.shape[1], device=a.device)[:, None] >= counts.long()[:, None, None]
        gradient, a = gradient.masked_fill(unused, 0), a.masked_fill(unused, 0)
    if offsets is None:
        offsets = torch.arange(1, (a.shape[0] if a.dim() == 3 else 1) + 1, device=a.device) * a.shape[-2]
    sides = gradient.flatten(0, -2), a.flatten(0, -2)
    result: Tensor = outer_products(*(sides[::-1] if transposed else sides), offsets, a.dtype, fp8)
    return result.mT if transposed else result


def _keep_inputs(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[0])
    ctx.places, ctx.numbers = inputs[1], inputs[3]


def _backward(ctx: Any, gradient: Tensor) -> Any:
    inputs, needs = (with_gaps(each, ctx.places, len(NAMES)) for each in (ctx.saved_tensors, ctx.needs_input_grad[0]))
    options, packing = Options("", *ctx.numbers[:-5]), Packing(*ctx.numbers[-5:])
    a, b, rows = inputs[A], inputs[B], (inputs[OFFSETS], inputs[COUNTS])
    dtype = FLOATS[options.autocast] if options.autocast >= 0 else a.dtype
    plain = b.dtype in FLOATS and not packing.preshuffled
    gradients: list[Tensor | None] = [None] * len(inputs)
    if dtype in HALVES and needs[A]:
        with torch.set_grad_enabled(plain and torch.is_grad_enabled()):
            weights = b.to(dtype) if plain else _widen_b(inputs, ctx.numbers, dtype)
        gradients[A] = product(gradient.to(dtype), weights.mT, *rows, expected_rows=options.expected_rows)
    if plain and needs[B]:
        gradients[B] = gradient_of_b(gradient.to(dtype), a.to(dtype), *rows, transposed=b.stride(2) != 1)
    for index, name in enumerate(NAMES):
        if needs[index] and gradients[index] is None:
            gradients[index] = refusal("grouped_gemm", f"for {name} of quantized operands", gradient, inputs[index])
    return [gradients[place] for place in ctx.places], None, None, None


def _keep_factors(ctx: Any, inputs: Any, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])


def _backward_of_outer_products(ctx: Any, gradient: Tensor) -> Any:
    (left, right, offsets), needs = ctx.saved_tensors, ctx.needs_input_grad
    stack = gradient.to(left.dtype)
    of_left = product(right, stack, offsets, None) if needs[0] else None
    return of_left, product(left, stack.mT, offsets, None) if needs[1] else None, None, None, None


multiply.register_autograd(_backward, setup_context=_keep_inputs)
outer_products.register_autograd(_backward_of_outer_products, setup_context=_keep_factors)
