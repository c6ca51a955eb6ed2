"""Takes tensors in the dtypes that frameworks and checkpoints have to those that the kernels read."""

import torch
from torch import Tensor

from quilt_gemm._checks import HALVES, MAX_EXTENT


def _known(*names: str) -> tuple[torch.dtype, ...]:
    """Those of the dtypes that this PyTorch has."""
    return tuple(getattr(torch, name) for name in names if hasattr(torch, name))


INTEGERS = (torch.int32, torch.int64, torch.int16, torch.int8, torch.uint32, torch.uint64, torch.uint16, torch.uint8)
FLOATS = (torch.float32, torch.float16, torch.bfloat16)  # in the order of DataType
E8M0 = _known("uint8", "float8_e8m0fnu")
FP4_PAIRS = _known("uint8", "int8", "float4_e2m1fn_x2")
SCALES = (*FLOATS, *E8M0)


def as_float32(scales: Tensor) -> Tensor:
    if scales.dtype != torch.uint8:
        return scales.float()
    # As a float, e8m0's least value is subnormal and its greatest is NaN. Both have the mantissa's top bit.
    return (scales.int() << 23 | ((scales == 0) | (scales == 255)).int() << 22).view(torch.float32)


def as_bytes(scales: Tensor) -> Tensor:
    return scales.view(torch.uint8)


def as_int32(table: Tensor) -> Tensor:
    """A value that int32 cannot hold stays out of range, and does not wrap into it."""
    if table.dtype == torch.int32:
        return table
    return table.long().clamp(-MAX_EXTENT - 1, MAX_EXTENT + 1).int()


def as_ids(ids: Tensor) -> Tensor:
    """The kernels take an id that is negative, or too large, for one of no expert."""
    if ids.dtype.itemsize < 4:
        return ids.int()
    return ids if ids.dtype.is_signed else ids.view(torch.int32 if ids.dtype == torch.uint32 else torch.int64)


def autocast_dtype(inputs: object, weights: object) -> torch.dtype | None:
    """Return autocast's dtype, if it is on and the operands are floats that the kernels cannot take as they are."""
    if not isinstance(inputs, Tensor) or not isinstance(weights, Tensor) or inputs.dtype not in FLOATS:
        return None
    if inputs.dtype in HALVES and (weights.dtype == inputs.dtype or weights.dtype not in FLOATS):
        return None
    device = inputs.device.type
    enabled = device in ("cpu", "cuda") and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if enabled else None
