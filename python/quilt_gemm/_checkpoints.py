"""Reads the tensors of four-bit checkpoints. Each may be one expert's, or have a first dimension of experts."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from quilt_gemm._blocking import blocking_of, group_size_of
from quilt_gemm._checks import check_tensor
from quilt_gemm._native import SCALE_TYPES
from quilt_gemm._nibbles import as_bytes, pack, row_bytes, unpack
from quilt_gemm._packed import PackedWeights

_WORDS = [torch.int32]
_INDICES = [torch.int32, torch.int64]


def from_gptq(
    qweight: Tensor,
    qzeros: Tensor | None,
    scales: Tensor,
    g_idx: Tensor | None = None,
    *,
    version: int = 1,
    group_size: int | None = None,
) -> PackedWeights:
    """Pack GPTQ weights.

    Args:
        qweight: int32 [K/8, N].
        qzeros: int32 [ceil(K/G), N/8]. None means that every zero point is 8.
        scales: float16, bfloat16 or float32 [ceil(K/G), N].
        g_idx: [K], each k's row of `scales`. With act-order each expert may have its own.
        version: 1 if `qzeros` holds the zero points less one, and 2 if it holds them as they are.
        group_size: G, if there is no `g_idx`. By default it is the power of two that fits, or else K over the rows.

    Raises:
        ValueError: a tensor is bad. The message names it.
    """
    if version not in (1, 2):
        raise ValueError(f"version ({version!r}) must be 1 or 2")
    reader = _Reader("scales", scales, SCALE_TYPES)
    rows, n = scales.shape[-2:]
    words = reader.stack("qweight", qweight, _WORDS, None, n)
    zero_points = None
    if qzeros is not None:
        # Version 1 took the ones from the whole word, so a zero point of 0 has borrowed from its neighbour.
        stored = reader.stack("qzeros", qzeros, _WORDS, rows, -(-n // 8)) + (0x11111111 if version == 1 else 0)
        zero_points = unpack(as_bytes(stored))[..., :n]
    owners = reader.owners("g_idx", g_idx, rows, 8 * words.shape[1], group_size, ragged=True)
    return _pack_int4(lambda g: as_bytes(words[g].T), reader.scales, zero_points, owners, exact_k=_given(g_idx))


def from_awq(qweight: Tensor, qzeros: Tensor, scales: Tensor, *, group_size: int | None = None) -> PackedWeights:
    """Pack AWQ weights: int32 `qweight` [K, N/8] and `qzeros` [K/G, N/8], and `scales` [K/G, N].

    G follows from the shapes, unless it is given. Errors are as for `from_gptq`.
    """
    reader = _Reader("scales", scales, SCALE_TYPES)
    rows, n = scales.shape[-2:]
    words = reader.stack("qweight", qweight, _WORDS, None, -(-n // 8))

    def columns(tensor: Tensor) -> Tensor:  # a word has its even columns first
        return torch.unflatten(unpack(as_bytes(tensor)), -1, (-1, 2, 4)).mT.flatten(-3)[..., :n]

    zero_points = columns(reader.stack("qzeros", qzeros, _WORDS, rows, -(-n // 8)))
    owners = reader.owners("g_idx", None, rows, words.shape[1], group_size)
    return _pack_int4(lambda g: pack(columns(words[g]).T), reader.scales, zero_points, owners, exact_k=True)


def from_compressed_tensors(
    weight_packed: Tensor,
    weight_scale: Tensor,
    weight_zero_point: Tensor | None = None,
    weight_g_idx: Tensor | None = None,
    *,
    group_size: int | None = None,
) -> PackedWeights:
    """Pack four-bit weights in the pack-quantized format of compressed-tensors.

    `weight_packed` is int32 [N, ceil(K/8)], `weight_scale` [N, K/G], `weight_zero_point` int32 [ceil(N/8), K/G], and
    `weight_g_idx` [K]. G follows from the shapes, unless it is given. Errors are as for `from_gptq`.
    """
    reader = _Reader("weight_scale", weight_scale, SCALE_TYPES)
    n, rows = weight_scale.shape[-2:]
    words = reader.stack("weight_packed", weight_packed, _WORDS, n, None)
    zero_points = None
    if weight_zero_point is not None:
        stored = reader.stack("weight_zero_point", weight_zero_point, _WORDS, -(-n // 8), rows)
        zero_points = unpack(as_bytes(stored.mT))[..., :n]
    owners = reader.owners("weight_g_idx", weight_g_idx, rows, 8 * words.shape[2], group_size)
    return _pack_int4(lambda g: as_bytes(words[g]), reader.scales.mT, zero_points, owners, exact_k=_given(weight_g_idx))


def from_mxfp4(blocks: Tensor, scales: Tensor) -> PackedWeights:
    """Pack MXFP4 weights: uint8 `blocks` [N, K/32, 16] or [N, K/2], and uint8 `scales` [N, K/32]."""
    reader = _Reader("scales", scales, [torch.uint8])
    *lead, count = scales.shape
    check_tensor("blocks", blocks, [torch.uint8], ("scales", scales), [[*lead, count, 16], [*lead, 16 * count]])
    values = blocks.reshape(*reader.scales.shape[:2], 16 * count)
    return PackedWeights("mxfp4", 32 * count, 0, 32, _copy(values), _copy(reader.scales))


def _given(index: Tensor | None) -> bool:
    """Loaders pass an empty tensor for none."""
    return index is not None and (not isinstance(index, Tensor) or index.numel() > 0)


def _copy(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


class _Reader:
    """Checks the other tensors of a checkpoint against its scales, and gives all a dimension of experts."""

    def __init__(self, name: str, scales: Tensor, dtypes: Sequence[torch.dtype]) -> None:
        check_tensor(name, scales, dtypes)
        if scales.dim() not in (2, 3) or scales.numel() == 0:
            raise ValueError(
                f"{name} has shape {list(scales.shape)}, but must be a matrix or a stack of them, and not empty"
            )
        self._like, self._lead = (name, scales), scales.shape[:-2]
        self.scales = scales.detach().reshape(-1, *scales.shape[-2:])

    def stack(self, name: str, tensor: Tensor, dtypes: Sequence[torch.dtype], *sizes: int | None) -> Tensor:
        """A size of None is the one that gives K."""
        check_tensor(name, tensor, dtypes, self._like)
        shape = [
            *self._lead,
            *(size or max(own, 1) for size, own in zip(sizes, (1, 1, *tensor.shape)[-2:], strict=True)),
        ]
        if list(tensor.shape) != shape:
            other, scales = self._like
            raise ValueError(
                f"{name} has shape {list(tensor.shape)}, but must have {shape}, as {other} has {list(scales.shape)}"
            )
        return tensor if self._lead else tensor[None]

    def owners(
        self, name: str, index: Tensor | None, rows: int, room: int, group_size: int | None, ragged: bool = False
    ) -> Tensor:
        """Each k's row of scales, as [experts, K]. The weights have `room` for K, in whole words."""
        experts = len(self.scales)
        if index is None or not _given(index):
            size = group_size_of(self._like[0], rows, room, group_size, ragged)
            return (torch.arange(room, device=self.scales.device) // size).expand(experts, room)
        check_tensor(name, index, _INDICES, self._like)
        k = next((size for size in index.shape[-1:] if room - 8 < size <= room), room)
        check_tensor(name, index, _INDICES, shapes=[[k], [experts, k]])
        if (bad := (index < 0) | (index >= rows)).any():
            place = bad.nonzero()[0].tolist()
            raise ValueError(
                f"{name}{place} is {int(index[tuple(place)])}, but {self._like[0]} has {rows} groups along K"
            )
        return index.long().expand(experts, k)


def _pack_int4(
    pairs: Callable[[int], Tensor], scales: Tensor, zero_points: Tensor | None, owners: Tensor, exact_k: bool
) -> PackedWeights:
    """`pairs` gives one expert's bytes as [N, K/2], so that temporaries stay small. `scales` is [experts, rows, N]."""
    (experts, rows, n), k = scales.shape, owners.shape[1]
    blocking = blocking_of(owners, rows)
    order = blocking.order
    values = scales.new_empty(experts, n, row_bytes(k if order is None else order.shape[1]), dtype=torch.uint8)
    for g in range(experts):
        line = pairs(g) if order is None else pack(unpack(pairs(g))[:, order[g]].masked_fill(order[g] < 0, 8))
        values[g] = pad(line, (0, values.shape[2] - line.shape[1]))
    sources = blocking.sources[..., None].expand(-1, -1, n)
    return PackedWeights(
        "int4",
        k,
        0 if exact_k else 7,
        blocking.block,
        values,
        scales.gather(1, sources),
        None if zero_points is None else zero_points.gather(1, sources).to(torch.int8) - 8,
        None if order is None else order.int(),
    )
