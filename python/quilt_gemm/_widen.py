"""Dequantizes a stack of matrices to 16 bits."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import FP8
from quilt_gemm._dtypes import FLOATS
from quilt_gemm._kernels import PER_LINE, Scales, plain_kernel
from quilt_gemm._library import integers
from quilt_gemm._packed import unshuffle
from quilt_gemm._plan import launch_once
from quilt_gemm._weights import SCALE_TYPES, Packing

# These are in the order of DataType.
_TYPES = ("Float32", "Fp16", "Bf16", "Fp8Ocp", "Fp8Fnuz", "Bf8Ocp", "Bf8Fnuz", "Int8", "Int32", "Int4", "Fp4", "E8m0")
_BYTES = {FP8[0]: "Fp8Ocp", FP8[1]: "Fp8Fnuz", torch.int8: "Int8"}


class Call(ctypes.Structure):
    _fields_ = (
        *integers("type groups rows columns block_rows block_k scale_type order_length"),
        ("value_strides", ctypes.c_int64 * 3),
        ("scale_strides", ctypes.c_int64 * 3),
    )


def widen(parts: Any, packing: Packing, block: Scales, depth: int, dtype: torch.dtype) -> Tensor:
    """Return [groups, N, depth]. Unless `parts` have four bits, their scales are a stack that `block` describes."""
    values, scales, zero_points, order, factors = (None if part is None else part.resolve_neg() for part in parts)
    assert values is not None
    values = unshuffle(values) if packing.preshuffled else values
    if values.dtype in FLOATS:
        return values.to(dtype)
    assert scales is not None
    kind = _BYTES.get(values.dtype, "Fp4")
    if packing.kind() == "int4":
        kind, block, scales = "Int4", Scales(1, packing.block, SCALE_TYPES[scales.dtype]), scales.contiguous().mT
    elif packing.format:
        block = packing.operand(scales).scales
    elif not block.vary and block.rows != 1:
        block, scales = PER_LINE, scales.expand(*values.shape[:2], 1)
    if values.stride(2) != 1 or (packing.format and (values.data_ptr() | values.stride(0) | values.stride(1)) % 4):
        values = values.clone(memory_format=torch.contiguous_format)
    result = values.new_empty((*values.shape[:2], depth), dtype=dtype)
    call = Call(
        _TYPES.index(kind),
        *result.shape,
        *block[:2],
        _TYPES.index(block.type),
        0 if order is None else order.shape[1],
        values.stride(),
        scales.stride(),
    )
    tables = [None if table is None else table.contiguous() for table in (zero_points, order, factors)]
    return launch_once(plain_kernel("widen", values.device, dtype), call, result, [values, scales, *tables])
