"""Checks of one argument, whose errors name it."""

import numbers
from collections.abc import Sequence

import torch
from torch import Tensor

# The limits of core/limits.hpp, which must be applied here before anything is copied or allocated.
MAX_EXTENT, MAX_GROUPS, MAX_LAYER_WIDTH, MAX_LAYER_ELEMENTS, MAX_TOP_K = 1 << 30, 1 << 20, 1 << 24, 1 << 36, 1024
MAX_TILES, MAX_TOKEN_ELEMENTS = 1 << 30, 1 << 26
MAX_ELEMENTS = 1 << 40  # of any tensor
FP8 = (torch.float8_e4m3fn, torch.float8_e4m3fnuz)
BYTES = (*FP8, torch.int8)
HALVES = (torch.bfloat16, torch.float16)
BLOCK = 128


def as_count(name: str, value: object, least: int = 1, most: int = MAX_EXTENT) -> int:
    """Return a Python or NumPy integer as an int, and None as 0."""
    if value is None:
        return 0
    if type(value) is int and least <= value <= most:
        return value
    if not (isinstance(value, numbers.Integral) and least <= int(value) <= most):
        raise ValueError(f"{name} ({value!r}) must be an integer from {least} to {most}")
    return int(value)


def check_limits(*limits: tuple[str, int, int]) -> None:
    """Each is a name, its value and the most that it may be."""
    for name, value, most in limits:
        if value > most:
            raise ValueError(f"{name} ({value}) is above the limit of {most}")


def check_tensor(
    name: str,
    tensor: object,
    dtypes: Sequence[torch.dtype],
    like: tuple[str, Tensor] | None = None,
    shapes: Sequence[Sequence[int]] = (),
) -> None:
    """`like` is the name and value of a tensor on the right device."""
    if not isinstance(tensor, Tensor) or tensor.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor")
    if tensor.dtype not in dtypes:
        raise ValueError(f"{name} has dtype {tensor.dtype}, but must have {' or '.join(map(str, dtypes))}")
    if like is not None and tensor.device != like[1].device:
        raise ValueError(f"{name} is on {tensor.device}, but {like[0]} is on {like[1].device}")
    if shapes and not any(tensor.shape == tuple(shape) for shape in shapes):
        wanted = " or ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"{name} has shape {list(tensor.shape)}, but must have {wanted}")


def check_offsets(offsets: Tensor, rows: int) -> None:
    ends = offsets.long()
    if (bad := (ends.diff(prepend=ends.new_zeros(1)) < 0) | (ends < 0) | (ends > rows)).any():
        group = int(bad.nonzero()[0])
        raise ValueError(
            f"offsets[{group}] is {int(ends[group])}, but offsets are the groups' cumulative ends, which never fall "
            f"and lie from 0 to the {rows} rows of a; make them from sizes with cumsum"
        )


def check_recipe(recipe: object) -> None:
    if recipe is not None and recipe != "fp8_blocks":
        raise ValueError(f"recipe ({recipe!r}) must be None or 'fp8_blocks'")
