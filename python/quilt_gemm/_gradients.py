"""Where Quilt has no derivative, this makes asking for one an error, since it would else lack Quilt's share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def _error(message: str) -> NotImplementedError:
    return NotImplementedError(f"quilt_gemm.{message}; detach those inputs, or call it under torch.no_grad()")


@torch.library.custom_op("quilt::refuse_gradient", mutates_args=[])
def _refuse(gradient: Tensor, message: str) -> Tensor:
    """torch.compile traces a backward pass that may never run, so the error is inside an operator."""
    raise _error(message)


@_refuse.register_fake
def _(gradient: Tensor, _message: str) -> Tensor:
    return gradient.new_empty(())


class _NoBackward(torch.autograd.Function):
    """Its result is a scalar that depends on all the inputs, and that is never read."""

    generate_vmap_rule = True

    @staticmethod
    def forward(message: str, *inputs: Tensor) -> Tensor:
        return inputs[0].new_empty((), dtype=torch.float32)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.message, ctx.inputs = inputs[0], [(tensor.shape, tensor.dtype) for tensor in inputs[1:]]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        never = _refuse(gradient, ctx.message)
        return None, *(never.to(dtype).expand(shape) for shape, dtype in ctx.inputs)


class _NoDerivative(_NoBackward):
    """The same for forward mode too, which torch.compile cannot trace."""

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        raise _error(ctx.message)


def is_transformed() -> bool:
    """Whether forward mode or torch.func is at work. A tensor then does not show what outer transforms ask of it."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def is_tracked(inputs: Sequence[object]) -> bool:
    """Whether ordinary autograd records a call with these."""
    if not torch.is_grad_enabled() or is_transformed():
        return False
    return any(isinstance(tensor, Tensor) and tensor.requires_grad for tensor in inputs)


def refusal(name: str, case: str, gradient: Tensor, like: Tensor) -> Tensor:
    """Return what stands for the gradient of `like` in a backward pass, and raises the error when that runs."""
    never: Tensor = _refuse(gradient, f"{name} has no gradient {case}")
    return never.to(like.dtype).expand(like.shape)


def refuse_gradients(name: str, case: str, result: Tensor, inputs: Sequence[Tensor | None]) -> None:
    """Record in autograd that `result` of the function `name` depends on `inputs`. Its values stay as they are."""
    transformed = is_transformed()
    if not (transformed or torch.is_grad_enabled()):
        return
    if tracked := [t for t in inputs if t is not None and (t.is_floating_point() if transformed else t.requires_grad)]:
        message = f"{name} has no gradient {'in forward mode or under torch.func' if transformed else case}"
        result[:0].add_((_NoDerivative if transformed else _NoBackward).apply(message, *tracked))


def without_gaps(tensors: Sequence[Tensor | None]) -> tuple[list[Tensor], list[int]]:
    """Autograd does not look into a list that has None in it. So operators take the tensors, and their places."""
    places = [place for place, tensor in enumerate(tensors) if tensor is not None]
    return [tensor for tensor in tensors if tensor is not None], places


def with_gaps(items: Sequence[Any], places: Sequence[int], length: int) -> list[Any]:
    return list(map(dict(zip(places, items, strict=True)).get, range(length)))
