"""PackedWeights: four-bit weights as the kernels read them. docs/four_bit.md gives the format."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import MAX_EXTENT, check_tensor
from quilt_gemm._native import SCALE_TYPES
from quilt_gemm._nibbles import row_bytes, unpack

_VERSION = 1
_FORMATS = ("int4", "mxfp4")
_TENSORS = ("values", "scales", "zero_points", "order")
_FP4 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


@dataclass(frozen=True, eq=False, repr=False)
class PackedWeights:
    """The weights of a stack of experts, for `grouped_gemm`. `from_gptq` and its kin make them.

    The layout is the same on every device and target. They can be saved by `torch.save`, or as their `state_dict`.
    """

    format: str
    k: int
    slack: int  # by how much the true K may be less, if the checkpoint gives it only in whole words
    block: int
    values: Tensor
    scales: Tensor
    zero_points: Tensor | None = None
    order: Tensor | None = None

    def __post_init__(self) -> None:
        mx = self.format == "mxfp4"
        blocks_allowed = [32] if mx else [1 << shift for shift in range(5, 31)]
        if (
            self.format not in _FORMATS
            or self.block not in blocks_allowed
            or not 0 <= self.slack < self.k <= MAX_EXTENT
        ):
            sizes = f"k ({self.k}), slack ({self.slack}) and block ({self.block})"
            raise ValueError(f"format ({self.format}), {sizes} do not go together")
        check_tensor("values", self.values, [torch.uint8])
        groups, n, *_ = *self.values.shape, 0, 0
        like, depth = ("values", self.values), self.k
        if self.order is not None:
            check_tensor("order", self.order, [torch.int32], like)
            depth = self.order.shape[-1] if self.order.dim() else 0
            check_tensor("order", self.order, [torch.int32], like, [[groups, max(depth, self.k)]])
        blocks = -(-depth // self.block)
        check_tensor("values", self.values, [torch.uint8], like, [[groups, n, row_bytes(depth)]])
        check_tensor(
            "scales",
            self.scales,
            [torch.uint8] if mx else SCALE_TYPES,
            like,
            [[groups, n, blocks] if mx else [groups, blocks, n]],
        )
        if self.zero_points is not None:
            if mx:
                raise ValueError("zero_points goes only with int4")
            check_tensor("zero_points", self.zero_points, [torch.int8], like, [self.scales.shape])

    @property
    def shape(self) -> torch.Size:
        """[groups, N, K]"""
        return torch.Size([*self.values.shape[:2], self.k])

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._tensors().values())

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "PackedWeights":
        if isinstance(device, torch.dtype):
            raise ValueError(f"device ({device}) is a dtype, but packed weights can only move")
        moved: dict[str, Any] = {
            name: tensor.to(device, non_blocking=non_blocking) for name, tensor in self._tensors().items()
        }
        return replace(self, **moved)

    def cpu(self) -> "PackedWeights":
        return self.to("cpu")

    def cuda(self) -> "PackedWeights":
        return self.to("cuda")

    def dequantize(self) -> Tensor:
        """Return the checkpoint's weights as float32 [groups, N, K], for checking results."""
        depth = self.k if self.order is None else self.order.shape[1]
        codes, owners = unpack(self.values)[..., :depth], torch.arange(depth, device=self.device) // self.block
        if self.format == "mxfp4":
            table = torch.tensor([*_FP4, *(-value for value in _FP4)], device=self.device)
            scales = torch.exp2(self.scales.double() - 127).float().masked_fill(self.scales == 255, torch.nan)
            weights = table[codes.int()] * scales[..., owners]
        else:
            zero_points = 0 if self.zero_points is None else self.zero_points.mT[..., owners]
            weights = (codes.float() - 8 - zero_points) * self.scales.mT[..., owners].float()
        if self.order is None:
            return weights
        places = self.order.long().masked_fill(self.order < 0, self.k)[:, None].expand_as(weights)
        return weights.new_zeros(*self.shape[:2], self.k + 1).scatter_(2, places, weights)[..., : self.k]

    def state_dict(self) -> dict[str, Tensor]:
        """Return only tensors. The one named `header` gives the format's version and the others' layout."""
        header = [_VERSION, _FORMATS.index(self.format), self.k, self.slack, self.block]
        return {
            "header": torch.tensor([*header, self.zero_points is not None, self.order is not None])
        } | self._tensors()

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Tensor]) -> "PackedWeights":
        """Raise ValueError if `state` is incomplete, or is of a version that this release does not know."""
        check_tensor("header", state.get("header"), [torch.int64])
        version, *header = state["header"].flatten().tolist() or [None]
        if version != _VERSION:
            raise ValueError(f"header has format version {version}, but this release reads only {_VERSION}")
        if len(header) != 6 or header[0] not in range(len(_FORMATS)):
            raise ValueError(f"header ({header}) names no layout of version {_VERSION}")
        layout, k, slack, block, *optional = header
        names = [name for name, present in zip(_TENSORS, [True, True, *optional], strict=True) if present]
        if missing := [name for name in names if name not in state]:
            raise ValueError(f"{missing[0]} is missing")
        return cls(_FORMATS[layout], k, slack, block, **{name: state[name] for name in names})

    def __getstate__(self) -> dict[str, Tensor]:
        return self.state_dict()

    def __setstate__(self, state: Mapping[str, Tensor]) -> None:
        vars(self).update(vars(self.from_state_dict(state)))

    def __repr__(self) -> str:
        return f"PackedWeights({self.format}, shape={list(self.shape)}, device={self.device})"

    def _tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name in _TENSORS if (tensor := getattr(self, name)) is not None}


def quant_of(weights: PackedWeights) -> str:
    """The name of the kernels that take these weights."""
    if weights.format == "mxfp4":
        return "Mxfp4"
    return "Int4By128" if weights.block >= 128 and weights.scales.element_size() == 2 else "Int4By32"


PackedWeights.__module__ = "quilt_gemm"  # saved files name it, so they must not depend on this module's name
torch.serialization.add_safe_globals([PackedWeights])
