"""Quilt has no backward pass. This makes asking for a gradient an error, where it would else lack Quilt's share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _error(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"quilt_gemm.{name} has no gradient; detach its inputs, or call it under torch.no_grad()"
    )


@torch.library.custom_op("quilt::refuse_gradient", mutates_args=[])
def _refuse(gradient: Tensor, name: str) -> Tensor:
    """torch.compile traces a backward pass that may never run, so the error is inside an operator."""
    raise _error(name)


@_refuse.register_fake
def _(gradient: Tensor, _name: str) -> Tensor:
    return gradient.new_empty(())


class _NoBackward(torch.autograd.Function):
    """Its result is a scalar that depends on all the inputs, and that is never read."""

    generate_vmap_rule = True

    @staticmethod
    def forward(name: str, *inputs: Tensor) -> Tensor:
        return inputs[0].new_empty((), dtype=torch.float32)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.function, ctx.inputs = inputs[0], [(tensor.shape, tensor.dtype) for tensor in inputs[1:]]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        never = _refuse(gradient, ctx.function)
        return None, *(never.to(dtype).expand(shape) for shape, dtype in ctx.inputs)


class _NoDerivative(_NoBackward):
    """The same for forward mode too, which torch.compile cannot trace."""

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        raise _error(ctx.function)


def refuse_gradients(name: str, result: Tensor, inputs: Sequence[Tensor | None]) -> None:
    """Record in autograd that `result` of the function `name` depends on `inputs`. Its values stay as they are."""
    # Under torch.func, a tensor does not show what the outer transforms ask of it.
    transformed = forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()
    if not (transformed or torch.is_grad_enabled()):
        return
    if tracked := [t for t in inputs if t is not None and (t.is_floating_point() if transformed else t.requires_grad)]:
        result[:0].add_((_NoDerivative if transformed else _NoBackward).apply(name, *tracked))
