"""Finds the Activation of an experts module of transformers.

Many models replace the gate with their own method, and name its numbers as they like. So the numbers that a module has
only suggest candidates, and one counts if it computes what the module does.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from quilt_gemm._activation import FUNCTIONS, Activation

_NUMBERS = ("limit", "swiglu_limit", "alpha", "swiglu_alpha", "gate_softcap", "up_softcap", "limit_after_act")


def activation_of(module: Any) -> Activation:
    """Raise ValueError if there is none. The answer is kept for as long as the module's numbers stay the same."""
    if torch.compiler.is_compiling():
        numbers = tuple(getattr(module, name, None) for name in _NUMBERS)
    else:  # a module's getattr is slow to find nothing
        numbers = tuple(map(vars(module).get, _NUMBERS))
    function, known = getattr(module, "act_fn", None), getattr(module, "_quilt_gate", None)
    if known is None or known[0] is not function or known[1] != numbers:
        known = module._quilt_gate = function, numbers, _search(module)
    return known[2]  # type: ignore[no-any-return]


@torch.compiler.disable
def _search(module: Any) -> Activation:
    sizes = torch.logspace(-3, 6, 60, dtype=torch.float32, device="cpu")
    gate, up = (side.flatten()[None] for side in torch.meshgrid(2 * [torch.cat([-sizes, sizes])], indexing="ij"))
    with torch.no_grad():
        expected = _apply(module, gate, up).double()
    for candidate in _candidates(module):
        result = candidate(gate.double(), up.double() if candidate.gated else None)
        if ((result - expected).abs() <= 1e-5 * expected.abs() + 2e-6 * (1 + up.abs())).all():
            return candidate
    raise ValueError(f"{type(module).__name__} has an activation that quilt_gemm.Activation cannot express")


def _apply(module: Any, gate: Tensor, up: Tensor) -> Tensor:
    if not module.has_gate:
        return module.act_fn(gate)  # type: ignore[no-any-return]
    both = torch.cat([gate, up], 1) if module.is_concatenated else torch.stack([gate, up], 2).flatten(1)
    return module._apply_gate(both)  # type: ignore[no-any-return]


def _candidates(module: Any) -> Iterator[Activation]:
    """The plainest come first."""
    yield from (Activation(function, gated=module.has_gate) for function in FUNCTIONS)
    if not module.has_gate:
        return

    def numbers(word: str) -> list[Any]:
        named = (item for part in module.modules() for item in vars(part).items())
        return [value for name, value in named if word in name and type(value) in (int, float) and 0 < value < 1e30]

    limits, caps = [None, *numbers("limit")], [None, *numbers("cap")]
    for function, limit, after in itertools.product(FUNCTIONS, limits[1:], (False, True)):
        yield Activation(function, limit=limit, limit_after=after)
    for alpha, limit, offset in itertools.product([1, *numbers("alpha")], limits, (0, 1)):
        yield Activation(alpha=alpha, limit=limit, up_offset=offset)
    for gate_cap, up_cap in itertools.product(caps[1:], caps):
        yield Activation(gate_cap=gate_cap, up_cap=up_cap)
