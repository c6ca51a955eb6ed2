"""Takes plain or packed weights apart into tensors and integers, which is all that an operator can be given."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from quilt_gemm._checks import MAX_EXTENT
from quilt_gemm._dtypes import FLOATS
from quilt_gemm._kernels import MX, Operand, Scales
from quilt_gemm._packed import FORMATS, PackedWeights

PARTS = ("", "_scale", "'s zero points", "'s order", "'s factors")  # what follows the weights' name in an error
VALUES, SCALE, ZERO_POINTS, ORDER, FACTORS = range(len(PARTS))
MXFP4, NVFP4 = Operand("Fp4", MX), Operand("Nvfp4Weights", Scales(1, 16, "Fp8Ocp"))
# Under 16-bit activations the first serves every block and type of scale, and the second is faster.
INT4_BY_32, INT4_BY_128 = Operand("Int4", Scales(1, 32)), Operand("Int4", Scales(1, 128, "Fp16"))
SCALE_TYPES = dict(zip(FLOATS, ("Float32", "Fp16", "Bf16"), strict=True))


class Packing(NamedTuple):
    """All are 0 for plain weights, and all but the last for preshuffled ones."""

    format: int = 0  # the index in FORMATS, plus 1
    k: int = 0
    slack: int = 0
    block: int = 0
    preshuffled: int = 0

    def kind(self, values: object = None) -> str:
        if self.format:
            return FORMATS[self.format - 1]
        return "preshuffled " * self.preshuffled + (
            str(values.dtype) if isinstance(values, Tensor) else type(values).__name__
        )

    def shape(self, values: Tensor) -> tuple[int, ...]:
        return (*values.shape[:2], self.k) if self.format else tuple(values.shape)

    def has_depth(self, values: Tensor, depth: int) -> bool:
        return 0 <= self.shape(values)[2] - depth <= self.slack

    def operand(self, scales: Any) -> Operand:
        """Four-bit weights are this under 16-bit activations."""
        if self.kind() != "int4":
            return MXFP4 if self.kind() == "mxfp4" else NVFP4
        return INT4_BY_128 if self.block >= 128 and scales.element_size() == 2 else INT4_BY_32

    def under_fp8(self, parts: Any) -> Operand | None:
        """They are this under FP8 activations, if a kernel can decode them to FP8."""
        if self.kind() != "int4":
            return MXFP4 if self.kind() == "mxfp4" else None
        if parts[ZERO_POINTS] is not None or parts[ORDER] is not None or 128 < self.block < MAX_EXTENT:
            return None
        block = 128 if self.block == MAX_EXTENT and self.k <= 128 else self.block
        return Operand("Int4", Scales(1, block, SCALE_TYPES[parts[SCALE].dtype]))

    def scale_block(self, scales: Any, a: Operand) -> dict[str, int]:
        """The fields that tell a kernel for int4 what its scales are. FLOATS is in the order of DataType."""
        if self.kind() != "int4" or a.type not in ("Fp16", "Bf16"):
            return {}
        return {"scale_block": self.block, "scale_type": FLOATS.index(scales.dtype)}


_PLAIN, _PRESHUFFLED = tuple(Packing()), tuple(Packing(preshuffled=1))


def take_apart(
    name: str, weights: Tensor | PackedWeights, scale: Tensor | None
) -> tuple[tuple[Tensor | None, ...], tuple[int, ...]]:
    """Return the PARTS, and the fields of a Packing. `scale` is the argument `name`."""
    if not isinstance(weights, PackedWeights):
        return (weights, scale, None, None, None), _PLAIN
    if weights.format == "preshuffled":
        return (weights.parts()[0], scale, None, None, None), _PRESHUFFLED
    if scale is not None:
        raise ValueError(f"{name} goes with 8-bit weights, but four-bit weights have their own scales")
    return weights.parts(), (FORMATS.index(weights.format) + 1, weights.k, weights.slack, weights.block, 0)


def dtype_index(dtype: torch.dtype | None) -> int:
    """Return the index in FLOATS, or -1 for None."""
    return -1 if dtype is None else FLOATS.index(dtype)
