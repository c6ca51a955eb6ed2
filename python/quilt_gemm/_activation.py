"""Activation: what a layer does between its two products."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import torch
from torch import Tensor

# Each function is its argument times a factor. The number is its place in the C++ enumeration.
_FUNCTIONS: dict[str, tuple[int, Callable[[Tensor], Tensor]]] = {
    "silu": (0, torch.sigmoid),
    "gelu": (1, torch.special.ndtr),
    "gelu_tanh": (2, lambda g: torch.sigmoid(math.sqrt(8 / math.pi) * (g + 0.044715 * g**3))),
    "relu2": (4, torch.relu),
}
FUNCTIONS = tuple(_FUNCTIONS)


@dataclass(frozen=True)
class Activation:
    """For a gate g and an up u, this is function(g) * (u + up_offset); or with no gate, function(g).

    Args:
        function: "silu" is g sigmoid(alpha g), "gelu" is g Phi(g), "gelu_tanh" has tanh for erf, and "relu2" is
            max(g, 0) squared.
        gated: whether `w13` has ups beside its gates.
        alpha: the slope of silu's sigmoid.
        limit: g is at most this, and u is from its negative up to it.
        limit_after: the limit bounds function(g), in place of g.
        up_offset: is added to u, after its limit and its cap.
        gate_cap: the function's first factor g becomes gate_cap * tanh(g / gate_cap).
        up_cap: the same for u.

    Raises:
        ValueError: a number is out of range, or does not go with the others.
    """

    function: str = "silu"
    _: KW_ONLY
    gated: bool = True
    alpha: float = 1.0
    limit: float | None = None
    limit_after: bool = False
    up_offset: float = 0.0
    gate_cap: float | None = None
    up_cap: float | None = None

    def __post_init__(self) -> None:
        if self.function not in FUNCTIONS:
            raise ValueError(f"function ({self.function!r}) must be one of {list(FUNCTIONS)}")
        for name, value in (("alpha", self.alpha), ("up_offset", self.up_offset)):
            if not (isinstance(value, numbers.Real) and abs(value) < 1e30):
                raise ValueError(f"{name} ({value!r}) must be a number whose size is under 1e30")
        for name, bound in (("limit", self.limit), ("gate_cap", self.gate_cap), ("up_cap", self.up_cap)):
            if bound is not None and not (isinstance(bound, numbers.Real) and 1e-30 < bound < 1e30):
                raise ValueError(f"{name} ({bound!r}) must be None, or between 1e-30 and 1e30")
        if self.alpha != 1 and self.function != "silu":
            raise ValueError(f"alpha goes only with silu, but the function is {self.function}")
        if not self.gated and (self.up_offset or self.up_cap):
            raise ValueError("up_offset and up_cap need ups, but gated is False")

    def __call__(self, gate: Tensor, up: Tensor | None = None) -> Tensor:
        """Compute it in PyTorch, for checking results."""
        if (up is not None) != self.gated:
            raise ValueError("a gated activation takes a gate and an up, and any other only the first")
        if self.limit and not self.limit_after:
            gate = gate.clamp(max=self.limit)
        result = _capped(gate, self.gate_cap) * _FUNCTIONS[self.function][1](self.alpha * gate)
        if self.limit and self.limit_after:
            result = result.clamp(max=self.limit)
        if up is None:
            return result
        return result * (_capped(up.clamp(-self.limit, self.limit) if self.limit else up, self.up_cap) + self.up_offset)


def _capped(values: Tensor, cap: float | None) -> Tensor:
    return cap * torch.tanh(values / cap) if cap else values


def fields_of(activation: Activation) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """Return the integers and the floats that an operator takes in its place."""
    return (
        (_FUNCTIONS[activation.function][0], int(bool(activation.gated)), int(bool(activation.limit_after))),
        (
            float(activation.alpha),
            float(activation.limit or 0),
            float(activation.up_offset),
            float(activation.gate_cap or 0),
            float(activation.up_cap or 0),
        ),
    )


NAMED = {name: fields_of(Activation(name)) for name in FUNCTIONS}
NAMED["clamped_silu"] = fields_of(Activation(alpha=1.702, limit=7, up_offset=1))


def from_fields(function: int, gated: int, limit_after: int, parameters: Sequence[float]) -> Activation:
    alpha, limit, up_offset, gate_cap, up_cap = parameters
    return Activation(
        next(name for name, (index, _) in _FUNCTIONS.items() if index == function),
        gated=bool(gated),
        alpha=alpha,
        limit=limit or None,
        limit_after=bool(limit_after),
        up_offset=up_offset,
        gate_cap=gate_cap or None,
        up_cap=up_cap or None,
    )
