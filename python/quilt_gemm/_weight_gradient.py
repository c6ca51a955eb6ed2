"""weight_gradient: the product whose groups are ragged along its sum."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import (
    HALVES,
    MAX_ELEMENTS,
    MAX_EXTENT,
    MAX_GROUPS,
    check_limits,
    check_offsets,
    check_recipe,
    check_tensor,
)
from quilt_gemm._dtypes import FLOATS, INTEGERS, as_int32
from quilt_gemm._gradients import is_transformed, refuse_gradients
from quilt_gemm._kernels import RUNS, TYPES, Operand, kernel_for
from quilt_gemm._library import Strides, integers
from quilt_gemm._operands import has_lines, in_lines, strides_of
from quilt_gemm._overlap import Apart
from quilt_gemm._plan import launch_once
from quilt_gemm._quantize import padded_offsets, quantize_columns

Factor = tuple[Tensor, Tensor | None]  # 16-bit [rows, columns] and None, or what quantize_columns returns


class Call(ctypes.Structure):
    _fields_ = (("out", Strides), *integers("groups m n k a_stride b_stride"))


def weight_gradient(
    gradient: Tensor,
    a: Tensor,
    offsets: Tensor,
    *,
    out_dtype: torch.dtype | None = None,
    add_to: Tensor | None = None,
    recipe: str | None = None,
) -> Tensor:
    """Return the gradient of `b` in `grouped_gemm(a, b, offsets)`. Autograd calls this; so may a training loop.

    Args:
        gradient: [rows, N], float16 or bfloat16: that of the product.
        a: [rows, K], of the same dtype.
        offsets: as for `grouped_gemm`. Rows of no group do not count, whatever they hold.
        out_dtype: the default is that of `a`.
        add_to: a float32 [groups, N, K], to which the result is added with no rounding between. It is then returned.
        recipe: as for `grouped_gemm`.

    Returns:
        [groups, N, K], with zeros for a group that has no rows.

    Raises:
        ValueError: an argument is bad. Nothing was written.
    """
    check_recipe(recipe)
    check_tensor("gradient", gradient, HALVES)
    check_tensor("a", a, [gradient.dtype], ("gradient", gradient))
    check_tensor("offsets", offsets, INTEGERS, ("a", a))
    if gradient.dim() != 2 or a.dim() != 2 or offsets.dim() != 1 or len(a) != len(gradient):
        shapes = f"{list(gradient.shape)}, {list(a.shape)} and {list(offsets.shape)}"
        raise ValueError(f"gradient must be [rows, N], a [rows, K] and offsets [groups], but they are {shapes}")
    if out_dtype not in (None, *(FLOATS if add_to is None else [torch.float32])):
        raise ValueError(f"out_dtype ({out_dtype}) must be one of {list(FLOATS)}, and with add_to the first")
    if add_to is not None:
        check_tensor("add_to", add_to, [torch.float32], ("a", a), [_shape(gradient, a, offsets)])
        refuse_gradients("weight_gradient", "with add_to", add_to, (add_to, gradient, a))
        with torch.no_grad():
            _add(add_to, gradient, a, offsets, recipe is not None)
        return add_to
    differentiable = recipe is None and not is_transformed()
    with torch.set_grad_enabled(differentiable and torch.is_grad_enabled()):
        result: Tensor = outer_products(gradient, a, offsets, out_dtype or a.dtype, recipe is not None)
    if not differentiable:
        refuse_gradients("weight_gradient", "with a recipe", result, (gradient, a))
    return result


def multiply_ragged(out: Tensor, left: Factor, right: Factor, offsets: Tensor, add: bool = False) -> Tensor:
    (a, a_scale), (b, b_scale) = left, right
    operand = Operand(TYPES[a.dtype], layout="Transposed") if a_scale is None else Operand(TYPES[a.dtype], RUNS)
    kernel = kernel_for("weight_gradient" + "_added" * add, a.device, operand, operand, out.dtype)
    strides = (strides_of(matrix[None]).stride for matrix in (a, b))
    call = Call(strides_of(out), *out.shape, a.shape[a_scale is not None], *strides)
    return launch_once(kernel, call, out, [a, a_scale, b, b_scale, offsets])


def _shape(gradient: Tensor, a: Tensor, offsets: Tensor) -> tuple[int, int, int]:
    return offsets.shape[0], gradient.shape[1], a.shape[1]


def _check(gradient: Tensor, a: Tensor, offsets: Tensor) -> None:
    (groups, n, k), rows = _shape(gradient, a, offsets), len(a)
    check_limits(
        ("the number of groups", groups, MAX_GROUPS),
        ("the number of rows", rows, MAX_EXTENT),
        ("the wider of N and K", max(n, k), MAX_EXTENT),
        ("the size of gradient, a or the result", max(rows * max(n, k), groups * n * k), MAX_ELEMENTS),
    )
    if offsets.is_cpu:
        check_offsets(offsets, rows)


def _write(out: Tensor, gradient: Tensor, a: Tensor, offsets: Tensor, fp8: bool, add: bool) -> Tensor:
    if out.numel() == 0:
        return out
    offsets = as_int32(offsets).contiguous()
    if not fp8:
        left, right = (in_lines(matrix.resolve_neg()[None])[0] for matrix in (gradient, a))
        return multiply_ragged(out, (left, None), (right, None), offsets, add)
    padded = padded_offsets(offsets, len(a))
    quantized = [quantize_columns(matrix, offsets, padded) for matrix in (gradient, a)]
    return multiply_ragged(out, quantized[0], quantized[1], padded, add)


@torch.library.custom_op("quilt::weight_gradient", mutates_args=[])
def outer_products(gradient: Tensor, a: Tensor, offsets: Tensor, dtype: torch.dtype, fp8: bool) -> Tensor:
    _check(gradient, a, offsets)
    return _write(a.new_empty(_shape(gradient, a, offsets), dtype=dtype), gradient, a, offsets, fp8, add=False)


@outer_products.register_fake
def _(gradient: Tensor, a: Tensor, offsets: Tensor, dtype: torch.dtype, _fp8: bool) -> Any:
    return a.new_empty(_shape(gradient, a, offsets), dtype=dtype)


@torch.library.custom_op("quilt::add_weight_gradient", mutates_args=["add_to"])
def _add(add_to: Tensor, gradient: Tensor, a: Tensor, offsets: Tensor, fp8: bool) -> None:
    _check(gradient, a, offsets)
    if add_to.numel():
        inputs = {"gradient": gradient, "a": a, "offsets": offsets}
        Apart(add_to, dict(inputs), "add_to").check(add_to, list(inputs.values()))
    if has_lines(add_to) and not add_to.is_neg():
        _write(add_to, gradient, a, offsets, fp8, add=True)
    else:
        add_to.copy_(_write(add_to.clone(memory_format=torch.contiguous_format), gradient, a, offsets, fp8, add=True))
