"""PackedWeights: four-bit or preshuffled weights as the kernels read them. docs/four_bit.md gives the format."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from quilt_gemm._checks import BYTES, FP8, HALVES, MAX_EXTENT, check_tensor
from quilt_gemm._dtypes import FLOATS, as_float32
from quilt_gemm._nibbles import row_bytes, unpack

_VERSION = 1
FORMATS = ("int4", "mxfp4", "preshuffled", "nvfp4")
_TENSORS = ("values", "scales", "zero_points", "order", "factors")
_FP4 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


class PackedWeights(torch.nn.Module):
    """The weights of a stack of experts, for `grouped_gemm` and `fused_moe`. `preshuffle` and `from_*` make them.

    The layout is the same on every device and target. As part of a module they are saved, loaded, moved and copied
    with it, but never cast to another dtype.
    """

    values: Tensor
    scales: Tensor | None
    zero_points: Tensor | None
    order: Tensor | None
    factors: Tensor | None

    def __init__(
        self,
        format: str,
        k: int,
        slack: int,
        block: int,
        values: Tensor,
        scales: Tensor | None = None,
        zero_points: Tensor | None = None,
        order: Tensor | None = None,
        factors: Tensor | None = None,
    ) -> None:
        """The true K may be less than `k` by `slack`, if the checkpoint gives it only in whole words."""
        super().__init__()
        self.format, self.k, self.slack, self.block = format, k, slack, block
        _check_layout(format, k, slack, block, values, scales, zero_points, order, factors)
        for name, tensor in zip(_TENSORS, (values, scales, zero_points, order, factors), strict=True):
            self.register_buffer(name, tensor)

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

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> "PackedWeights":  # type: ignore[override]
        """Return the weights on that device. As with a tensor, these stay where they are."""
        if isinstance(device, torch.dtype):
            raise ValueError(f"device ({device}) is a dtype, but packed weights can only move")
        return copy.copy(self)._apply(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def cpu(self) -> "PackedWeights":
        return self.to("cpu")

    def cuda(self, device: torch.device | int | None = None) -> "PackedWeights":
        return self.to("cuda" if device is None else device)

    def parts(self) -> tuple[Tensor | None, ...]:
        """Return `values`, `scales`, `zero_points`, `order` and `factors`, sooner than a module's attributes would."""
        return tuple(self._buffers.values())

    def dequantize(self) -> Tensor:
        """Return the checkpoint's weights as float32 [groups, N, K], for checking results."""
        if self.scales is None:
            return unshuffle(self.values).float()
        depth = self.k if self.order is None else self.order.shape[1]
        codes, owners = unpack(self.values)[..., :depth], torch.arange(depth, device=self.device) // self.block
        if self.format != "int4":
            table = torch.tensor([*_FP4, *(-value for value in _FP4)], dtype=torch.float32, device=self.device)
            if self.factors is None:
                weights = table[codes.int()] * as_float32(self.scales)[..., owners]
            else:
                weights = table[codes.int()] * self.scales.view(FP8[0]).float()[..., owners] * self.factors[..., None]
        else:
            zero_points = 0 if self.zero_points is None else self.zero_points.mT[..., owners]
            weights = (codes.float() - 8 - zero_points) * self.scales.mT[..., owners].float()
        if self.order is None:
            return weights
        places = self.order.long().masked_fill(self.order < 0, self.k)[:, None].expand_as(weights)
        return weights.new_zeros(*self.shape[:2], self.k + 1).scatter_(2, places, weights)[..., : self.k]

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Tensor]) -> "PackedWeights":
        """Raise ValueError if the tensors of `state` do not go together, or are of a version that is not known."""
        check_tensor("header", state.get("header"), [torch.int64])
        version, *header = state["header"].flatten().tolist() or [None]
        if version != _VERSION:
            raise ValueError(f"header has format version {version}, but this release reads only {_VERSION}")
        if len(header) != 6 or header[0] not in range(len(FORMATS)):
            raise ValueError(f"header ({header}) names no layout of version {_VERSION}")
        layout, k, slack, block, *optional = header
        present = [True, FORMATS[layout] != "preshuffled", *optional, FORMATS[layout] == "nvfp4"]
        names = [name for name, there in zip(_TENSORS, present, strict=True) if there]
        if missing := [name for name in names if name not in state]:
            raise ValueError(f"{missing[0]} is missing")
        if unnamed := [name for name in _TENSORS if name not in names and state.get(name) is not None]:
            raise ValueError(f"{unnamed[0]} is there, but header has none, and so belongs to other weights")
        return cls(FORMATS[layout], k, slack, block, **{name: state[name] for name in names})

    def __getstate__(self) -> dict[str, Tensor]:
        return dict(self.state_dict())

    def __setstate__(self, state: Mapping[str, Tensor]) -> None:
        vars(self).update(vars(self.from_state_dict(state)))

    def __copy__(self) -> "PackedWeights":
        """The copy shares the tensors, which need no second check."""
        twin = object.__new__(type(self))
        torch.nn.Module.__init__(twin)
        twin._adopt(self)
        return twin

    def __repr__(self) -> str:
        return f"PackedWeights({self.format}, shape={list(self.shape)}, device={self.device})"

    def _tensors(self) -> dict[str, Tensor]:
        return {name: tensor for name in _TENSORS if (tensor := getattr(self, name)) is not None}

    def _adopt(self, other: "PackedWeights") -> None:
        self.format, self.k, self.slack, self.block = other.format, other.k, other.slack, other.block
        self._buffers.update(other._buffers)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "PackedWeights":
        """A parent's `to`, `half` and the like come here. They see the tensors as bytes, which they do not round."""
        for name, tensor in self._tensors().items():
            moved = fn(tensor.contiguous().view(torch.uint8))
            self._buffers[name] = moved.view(tensor.dtype) if moved.dtype == torch.uint8 else tensor.to(moved.device)
        return self

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        header = [_VERSION, FORMATS.index(self.format), self.k, self.slack, self.block]
        present = [self.zero_points is not None, self.order is not None]
        destination[f"{prefix}header"] = torch.tensor([*header, *present], device="cpu")
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: Mapping[str, Tensor],
        prefix: str,
        local_metadata: Mapping[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """The saved weights must have this shape, and may have other blocks, scales or order."""
        given = {key.removeprefix(prefix): value for key, value in state_dict.items() if key.startswith(prefix)}
        unexpected_keys += [prefix + name for name in given if name not in ("header", *_TENSORS)]
        kept = {name: tensor for name, tensor in self.state_dict().items() if name not in given}
        if isinstance(header := given.get("header"), Tensor):
            unused = [name for name, present in zip(_TENSORS[2:], header.flatten()[5:], strict=False) if not present]
            unused += ["factors"] * (header.flatten()[1:2].tolist() != [FORMATS.index("nvfp4")])
            kept = {name: tensor for name, tensor in kept.items() if name not in unused}
        missing_keys += [prefix + name for name in kept]
        if not given:
            return
        assign = local_metadata.get("assign_to_params_buffers", False)
        try:
            for name in _TENSORS:
                if isinstance(tensor := given.get(name), Tensor) and not assign:
                    given[name] = tensor.detach().to(self.device)
            saved = self.from_state_dict(kept | given)
            if saved.shape[:2] != self.shape[:2] or not -saved.slack <= self.k - saved.k <= self.slack:
                raise ValueError(f"the saved weights have shape {list(saved.shape)}, but these have {list(self.shape)}")
        except ValueError as error:
            error_msgs.append(f"{prefix}{error}")
            return
        for name, tensor in ({} if assign else saved._tensors()).items():
            own = getattr(self, name)  # it is overwritten if it can be, so that captured graphs see the new weights
            fits = own is not None and (own.shape, own.dtype) == (tensor.shape, tensor.dtype)
            setattr(saved, name, own.copy_(tensor) if fits else tensor.clone())
        self._adopt(saved)


def preshuffle(weights: Tensor) -> PackedWeights:
    """Reorder [groups, N, K] weights of 8 or 16 bits, once, so that AMD's kernels load them past LDS.

    Their scales stay as they are. On an H100 plain weights are the ones to use.

    Raises:
        ValueError: the dtype is wrong, N is no multiple of 16, or a row is no multiple of 16 bytes.
    """
    _check_panels("weights", weights)
    return PackedWeights("preshuffled", weights.shape[2], 0, 0, _swap(weights.detach(), shuffled=False))


def unshuffle(values: Tensor) -> Tensor:
    return _swap(values, shuffled=True)


def _swap(given: Tensor, shuffled: bool) -> Tensor:
    """Exchange the 16 rows of each panel with its chunks of 16 bytes."""
    size = given.element_size()
    values = given.view(torch.uint8 if size == 1 else torch.int16)
    groups, n, k = values.shape
    sides = (k * size // 16, 16) if shuffled else (16, k * size // 16)
    panels = values.reshape(groups, n // 16, *sides, 16 // size).transpose(2, 3)
    return panels.clone(memory_format=torch.contiguous_format).view(groups, n, k).view(given.dtype)


def _check_panels(name: str, values: Tensor) -> None:
    check_tensor(name, values, [*BYTES, *HALVES])
    if values.dim() != 3 or values.shape[1] % 16 or values.shape[2] * values.element_size() % 16:
        raise ValueError(
            f"{name} has shape {list(values.shape)}, but must be [groups, N, K], with N a multiple of 16 and K of "
            f"{16 // values.element_size()}"
        )


def _check_layout(
    format: str,
    k: int,
    slack: int,
    block: int,
    values: Tensor,
    scales: Tensor | None,
    zero_points: Tensor | None,
    order: Tensor | None,
    factors: Tensor | None,
) -> None:
    if factors is not None and format != "nvfp4":
        raise ValueError("factors go only with nvfp4")
    if format == "preshuffled":
        _check_panels("values", values)
        if (k, slack, block) != (values.shape[2], 0, 0) or any(
            part is not None for part in (scales, zero_points, order)
        ):
            raise ValueError(f"preshuffled weights have only values, and those have K = {values.shape[2]}, not {k}")
        return
    fp4 = format != "int4"
    blocks_allowed = {"mxfp4": [32], "nvfp4": [16]}.get(format) or [1 << shift for shift in range(5, 31)]
    if format not in FORMATS or block not in blocks_allowed or not 0 <= slack < min(k, 8) or k > MAX_EXTENT:
        raise ValueError(f"format ({format}), k ({k}), slack ({slack}) and block ({block}) do not go together")
    check_tensor("values", values, [torch.uint8])
    groups, n, *_ = *values.shape, 0, 0
    like, depth = ("values", values), k
    if fp4 and (zero_points is not None or order is not None):
        raise ValueError("zero_points and order go only with int4")
    if order is not None:
        check_tensor("order", order, [torch.int32], like)
        depth = order.shape[-1] if order.dim() else 0
        check_tensor("order", order, [torch.int32], like, [[groups, max(depth, k)]])
    blocks = -(-depth // block)
    check_tensor("values", values, [torch.uint8], like, [[groups, n, row_bytes(depth)]])
    shape = [groups, n, blocks] if fp4 else [groups, blocks, n]
    check_tensor("scales", scales, [torch.uint8] if fp4 else FLOATS, like, [shape])
    if format == "nvfp4":
        check_tensor("factors", factors, [torch.float32], like, [[groups, n]])
    if zero_points is not None:
        check_tensor("zero_points", zero_points, [torch.int8], like, [shape])
    if values.is_meta:
        return
    if zero_points is not None and ((zero_points < -8) | (zero_points > 7)).any():
        raise ValueError("zero_points must lie from -8 to 7")
    if (
        order is not None
        and (order.sort().values != torch.arange(k - depth, k, device=order.device).clamp(min=-1)).any()
    ):
        raise ValueError(f"order must name each of the K = {k} columns once, and have -1 in its other places")


PackedWeights.__module__ = "quilt_gemm"  # saved files name it, so they must not depend on this module's name
torch.serialization.add_safe_globals([PackedWeights])
