"""Four-bit values, two to a byte along the last dimension, with the even one in the low bits."""

import torch
from torch import Tensor
from torch.nn.functional import pad


def as_bytes(words: Tensor) -> Tensor:
    return words.contiguous().flatten().view(torch.uint8).view(*words.shape[:-1], -1)


def unpack(pairs: Tensor) -> Tensor:
    return torch.stack([pairs & 0xF, pairs >> 4], dim=-1).flatten(-2)


def pack(nibbles: Tensor) -> Tensor:
    even = pad(nibbles, (0, nibbles.shape[-1] % 2))
    return even[..., 0::2] | even[..., 1::2] << 4


def row_bytes(k: int) -> int:
    """Rows take whole chunks of 16 bytes, which every target can stream."""
    return -(-k // 32) * 16
