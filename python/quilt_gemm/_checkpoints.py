"""Reads the tensors of four-bit checkpoints. Each may be one expert's, or have a first dimension of experts."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from quilt_gemm._blocking import blocking_of, group_size_of
from quilt_gemm._checks import MAX_ELEMENTS, MAX_EXTENT, MAX_GROUPS, check_limits, check_tensor
from quilt_gemm._dtypes import E8M0, FLOATS, FP4_PAIRS, INTEGERS
from quilt_gemm._nibbles import as_bytes, pack, row_bytes, unpack
from quilt_gemm._packed import PackedWeights

_WORDS = [torch.int32, torch.uint32]
_GPTQ_ONES = {1: 0x11111111, 2: 0}  # what each version took from every word of zero points


def from_gptq(
    qweight: Tensor,
    qzeros: Tensor | None,
    scales: Tensor,
    g_idx: Tensor | None = None,
    *,
    version: int | None = None,
    group_size: int | None = None,
) -> PackedWeights:
    """Pack GPTQ weights.

    Args:
        qweight: int32 [K/8, N].
        qzeros: int32 [ceil(K/G), N/8]. None means that every zero point is 8.
        scales: float16, bfloat16 or float32 [ceil(K/G), N].
        g_idx: [K], each k's row of `scales`. With act-order each expert may have its own.
        version: 1 if `qzeros` holds the zero points less one, and 2 if it holds them as they are, which the
            checkpoint's configuration calls "gptq_v2". Only symmetric weights can do without it.
        group_size: G, if there is no `g_idx`. It is needed only where the shapes allow two.

    Raises:
        ValueError: a tensor is bad, or has two readings. The message names it.
    """
    if version not in (None, 1, 2):
        raise ValueError(f"version ({version!r}) must be 1 or 2")
    reader = _Reader("scales", scales, FLOATS)
    rows, n = scales.shape[-2:]
    words = reader.stack("qweight", qweight, _WORDS, None, n)
    _check_size(len(words), n, 8 * words.shape[1])
    zero_points = None
    if qzeros is not None and _given(qzeros):
        zero_points = _gptq_zero_points(reader.stack("qzeros", qzeros, _WORDS, rows, -(-n // 8)), n, version)
    owners, slack = reader.owners("g_idx", g_idx, rows, 8 * words.shape[1], group_size, ragged=True)
    return _pack_int4(lambda g: as_bytes(words[g].T), reader.scales, zero_points, owners, slack)


def _gptq_zero_points(words: Tensor, n: int, version: int | None) -> Tensor:
    """Version 1 took the ones from the whole word, so a zero point of 0 has borrowed from its neighbour."""
    for candidate, ones in _GPTQ_ONES.items():
        zero_points = unpack(as_bytes(words + ones))[..., :n]
        if version == candidate or (version is None and bool((zero_points == 8).all())):
            return zero_points
    raise ValueError(
        "qzeros does not show GPTQ's version; give version=2 if the checkpoint's format is gptq_v2, and else 1"
    )


def from_awq(qweight: Tensor, qzeros: Tensor, scales: Tensor, *, group_size: int | None = None) -> PackedWeights:
    """Pack AWQ weights: int32 `qweight` [K, N/8] and `qzeros` [K/G, N/8], and `scales` [K/G, N].

    `group_size` and errors are as for `from_gptq`.
    """
    reader = _Reader("scales", scales, FLOATS)
    rows, n = scales.shape[-2:]
    words = reader.stack("qweight", qweight, _WORDS, None, -(-n // 8))
    _check_size(len(words), n, words.shape[1])

    def columns(tensor: Tensor) -> Tensor:  # a word has its even columns first
        return torch.unflatten(unpack(as_bytes(tensor)), -1, (-1, 2, 4)).mT.flatten(-3)[..., :n]

    zero_points = columns(reader.stack("qzeros", qzeros, _WORDS, rows, -(-n // 8)))
    owners, _ = reader.owners("g_idx", None, rows, words.shape[1], group_size)
    return _pack_int4(lambda g: pack(columns(words[g]).T), reader.scales, zero_points, owners, slack=0)


def from_compressed_tensors(
    weight_packed: Tensor,
    weight_scale: Tensor,
    weight_zero_point: Tensor | None = None,
    weight_g_idx: Tensor | None = None,
    *,
    group_size: int | None = None,
) -> PackedWeights:
    """Pack four-bit weights in the pack-quantized format of compressed-tensors.

    `weight_packed` is int32 [N, ceil(K/8)], `weight_scale` [N, K/G], `weight_zero_point` int32 [ceil(N/8), K/G] or
    int8 [N, K/G], and `weight_g_idx` [K]. `group_size` and errors are as for `from_gptq`.
    """
    reader = _Reader("weight_scale", weight_scale, FLOATS)
    n, rows = weight_scale.shape[-2:]
    words = reader.stack("weight_packed", weight_packed, _WORDS, n, None)
    _check_size(len(words), n, 8 * words.shape[2])
    zero_points = None
    if isinstance(weight_zero_point, Tensor) and weight_zero_point.dtype == torch.int8 and _given(weight_zero_point):
        zero_points = reader.stack("weight_zero_point", weight_zero_point, [torch.int8], n, rows).mT + 8
    elif weight_zero_point is not None and _given(weight_zero_point):
        stored = reader.stack("weight_zero_point", weight_zero_point, _WORDS, -(-n // 8), rows)
        zero_points = unpack(as_bytes(stored.mT))[..., :n]
    owners, slack = reader.owners("weight_g_idx", weight_g_idx, rows, 8 * words.shape[2], group_size)
    return _pack_int4(lambda g: as_bytes(words[g]), reader.scales.mT, zero_points, owners, slack)


def from_mxfp4(blocks: Tensor, scales: Tensor) -> PackedWeights:
    """Pack MXFP4 weights: `blocks` [N, K/32, 16] or [N, K/2] and `scales` [N, K/32], as bytes or their own dtypes."""
    reader = _Reader("scales", scales, E8M0)
    *lead, count = scales.shape
    check_tensor("blocks", blocks, FP4_PAIRS, ("scales", scales), [[*lead, count, 16], [*lead, 16 * count]])
    _check_size(len(reader.scales), reader.scales.shape[1], 32 * count)
    values = blocks.detach().view(torch.uint8).reshape(*reader.scales.shape[:2], 16 * count)
    return PackedWeights("mxfp4", 32 * count, 0, 32, _copy(values), _copy(reader.scales.view(torch.uint8)))


def from_nvfp4(weight_packed: Tensor, weight_scale: Tensor, weight_global_scale: Tensor) -> PackedWeights:
    """Pack NVFP4 weights, which are value * `weight_scale` / `weight_global_scale`, as in compressed-tensors.

    Args:
        weight_packed: [N, K/2], as bytes or their own dtype.
        weight_scale: float8_e4m3fn [N, K/16].
        weight_global_scale: positive floats: [] or [1] for the whole matrix, [2] for its halves, such as gates and
            ups, or [N]. For ModelOpt's `weight_scale_2`, give the reciprocal.

    Raises:
        ValueError: a tensor is bad. The message names it.
    """
    reader = _Reader("weight_scale", weight_scale, [torch.float8_e4m3fn])
    (experts, n, count), lead, like = reader.scales.shape, weight_scale.shape[:-2], ("weight_scale", weight_scale)
    check_tensor("weight_packed", weight_packed, FP4_PAIRS, like, [[*lead, n, 8 * count]])
    parts = [[*lead, each] for each in (1, *[2] * (n % 2 == 0), n)]
    check_tensor("weight_global_scale", weight_global_scale, FLOATS, like, [lead, *parts])
    _check_size(experts, n, 16 * count)
    factors = 1 / weight_global_scale.detach().float().reshape(experts, -1)
    if not (factors.isfinite() & (factors > 0)).all():
        raise ValueError("weight_global_scale must be positive and finite")
    values = weight_packed.detach().view(torch.uint8).reshape(experts, n, 8 * count)
    values, scales = _copy(pad(values, (0, 8 * (count % 2)))), _copy(reader.scales.view(torch.uint8))
    factors = factors.repeat_interleave(n // factors.shape[1], 1)
    return PackedWeights("nvfp4", 16 * count, 0, 16, values, scales, factors=factors)


def _given(index: Tensor | None) -> bool:
    """Loaders pass an empty tensor for none."""
    return index is not None and (not isinstance(index, Tensor) or index.numel() > 0)


def _check_size(experts: int, n: int, k: int) -> None:
    check_limits(
        ("the number of experts", experts, MAX_GROUPS),
        ("N", n, MAX_EXTENT),
        ("K", k, MAX_EXTENT),
        ("the size of the weights", experts * n * k, MAX_ELEMENTS),
    )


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
        tensor = tensor.view(torch.int32) if tensor.dtype == torch.uint32 else tensor
        return tensor if self._lead else tensor[None]

    def owners(
        self, name: str, index: Tensor | None, rows: int, room: int, group_size: int | None, ragged: bool = False
    ) -> tuple[Tensor, int]:
        """Return each k's row of scales, as [experts, K], and by how much the true K may be less than that.

        The weights have `room` for K, in whole words.
        """
        experts = len(self.scales)
        if index is None or not _given(index):
            size = group_size_of(self._like[0], rows, room, group_size, ragged)
            divided = group_size is None and rows > 1 and size.bit_count() > 1  # it is wrong for any other K
            return (torch.arange(room, device=self.scales.device) // size).expand(experts, room), 0 if divided else 7
        check_tensor(name, index, INTEGERS, self._like)
        k = next((size for size in index.shape[-1:] if room - 8 < size <= room), room)
        check_tensor(name, index, INTEGERS, shapes=[[k], [experts, k]])
        index = index.long()
        if (bad := (index < 0) | (index >= rows)).any():
            place = bad.nonzero()[0].tolist()
            raise ValueError(
                f"{name}{place} is {int(index[tuple(place)])}, but {self._like[0]} has {rows} groups along K"
            )
        return index.expand(experts, k), 0


def _pack_int4(
    pairs: Callable[[int], Tensor], scales: Tensor, zero_points: Tensor | None, owners: Tensor, slack: int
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
        slack,
        blocking.block,
        values,
        scales.gather(1, sources),
        None if zero_points is None else zero_points.gather(1, sources).to(torch.int8) - 8,
        None if order is None else order.int(),
    )
