"""Takes plain or packed weights apart into tensors and integers, which is all that an operator can be given."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from quilt_gemm._dtypes import FLOATS
from quilt_gemm._packed import FORMATS, PackedWeights


class Packing(NamedTuple):
    """All are 0 for plain weights, and all but the last for preshuffled ones."""

    format: int = 0  # the index in FORMATS, plus 1
    k: int = 0
    slack: int = 0
    block: int = 0
    preshuffled: int = 0

    def kind(self, values: object) -> str:
        if self.format:
            return FORMATS[self.format - 1]
        return "preshuffled " * self.preshuffled + (
            str(values.dtype) if isinstance(values, Tensor) else type(values).__name__
        )

    def shape(self, values: Tensor) -> tuple[int, ...]:
        return (*values.shape[:2], self.k) if self.format else tuple(values.shape)

    def has_depth(self, values: Tensor, depth: int) -> bool:
        return 0 <= self.shape(values)[2] - depth <= self.slack

    def quant(self, scales: Any) -> str:
        """The key in QUANTS of the kernels that take these packed weights."""
        if FORMATS[self.format - 1] == "mxfp4":
            return "mxfp4"
        return "int4_by_128" if self.block >= 128 and scales.element_size() == 2 else "int4_by_32"

    def scale_block(self, scales: Any) -> dict[str, int]:
        """The fields that tell a kernel for int4 what its scales are. FLOATS is in the order of DataType."""
        if self.kind(None) != "int4":
            return {}
        return {"scale_block": self.block, "scale_type": FLOATS.index(scales.dtype)}


_PLAIN, _PRESHUFFLED = tuple(Packing()), tuple(Packing(preshuffled=1))


def take_apart(
    name: str, weights: Tensor | PackedWeights, scale: Tensor | None
) -> tuple[tuple[Tensor | None, ...], tuple[int, ...]]:
    """Return the values, scales, zero points and order, and the fields of a Packing. `scale` is the argument `name`."""
    if not isinstance(weights, PackedWeights):
        return (weights, scale, None, None), _PLAIN
    if weights.format == "preshuffled":
        return (weights.parts()[0], scale, None, None), _PRESHUFFLED
    if scale is not None:
        raise ValueError(f"{name} goes with FP8, but four-bit weights have their own scales")
    return weights.parts(), (FORMATS.index(weights.format) + 1, weights.k, weights.slack, weights.block, 0)


def dtype_index(dtype: torch.dtype | None) -> int:
    """Return the index in FLOATS, or -1 for None."""
    return -1 if dtype is None else FLOATS.index(dtype)
