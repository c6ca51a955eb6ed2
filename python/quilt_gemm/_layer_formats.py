"""Chooses the types of a layer's two operands, from its weights and the format that is asked for its activations."""

from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import FP8
from quilt_gemm._kernels import MX, TYPES, Operand, Scales, fp8_of
from quilt_gemm._weights import INT4_BY_32, MXFP4, SCALE, VALUES, Packing

ACTIVATION_FORMATS = (None, "mxfp8", "mxfp4", "fp8", "int8", "unquantized")
_NEEDS = {
    "mxfp8": "MXFP8 or mxfp4 weights",
    "mxfp4": "mxfp4 weights",
    "fp8": "FP8 or mxfp4 weights, or int4 with equal groups up to 128, no zero points and no act-order",
    "int8": "int8 weights with float scales",
    "unquantized": "weights that are not preshuffled",
}


def layer_operands(
    x: Tensor, dtype: torch.dtype, weights: tuple[tuple[Any, Packing], ...], scales: Scales, wanted: str | None
) -> tuple[Operand, Operand]:
    """`weights` has the parts and the Packing of w13 and of w2, and `scales` describes theirs if they have 8 bits."""
    packing, values = weights[0][1], weights[0][0][VALUES]
    given = "fp8" if x.dtype in FP8 else "int8" if x.dtype == torch.int8 else None
    if given and wanted not in (None, given):
        raise ValueError(f"activation_format is {wanted!r}, but x has dtype {x.dtype}")
    is_fp8 = values.dtype in FP8
    usual = "fp8" if is_fp8 and not (scales.vary and scales.rows == 1) else "unquantized"
    chosen = wanted or given or usual
    b: Operand | None = Operand(TYPES.get(values.dtype, "") if scales.rows else TYPES[dtype], scales)
    if packing.format and chosen == "fp8":
        each = {packing.under_fp8(parts) for parts, packing in weights}
        b = each.pop() if len(each) == 1 else None
    elif packing.format:
        each = {packing.operand(parts[SCALE]) for parts, packing in weights}
        b = each.pop() if len(each) == 1 else INT4_BY_32
    suits = {
        "mxfp8": b == MXFP4 or (is_fp8 and scales == MX),
        "mxfp4": b == MXFP4,
        "fp8": is_fp8 or bool(packing.format),
        "int8": values.dtype == torch.int8 and scales.type == "Float32",
        "unquantized": not (packing.preshuffled and scales.rows),
    }
    if b is None or not suits[chosen]:
        subject = f"an x of {x.dtype}" if given else f"activation_format ({chosen!r})"
        raise ValueError(f"{subject} goes with {_NEEDS[chosen]}, but w13 is {packing.kind(values)}")
    if given == "fp8" and is_fp8 and x.dtype != values.dtype:
        raise ValueError(f"x has dtype {x.dtype}, but w13 has {values.dtype}")
    fp8 = TYPES[values.dtype if is_fp8 else x.dtype if given == "fp8" else fp8_of(x.device)]
    types = {"mxfp8": f"Mx<{fp8}>", "mxfp4": "Mx<Fp4>", "fp8": fp8, "int8": TYPES[torch.int8]}
    return Operand(types.get(chosen, TYPES[dtype])), b
