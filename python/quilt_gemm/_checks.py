"""Checks of one argument, whose errors name it."""

from collections.abc import Sequence

import torch
from torch import Tensor

MAX_EXTENT = 1 << 30
FP8 = (torch.float8_e4m3fn, torch.float8_e4m3fnuz)
HALVES = (torch.bfloat16, torch.float16)
BLOCK = 128


def check_count(name: str, value: int | None, least: int = 1) -> None:
    if value is not None and not (isinstance(value, int) and least <= value <= MAX_EXTENT):
        raise ValueError(f"{name} ({value!r}) must be an integer from {least} to {MAX_EXTENT}")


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
