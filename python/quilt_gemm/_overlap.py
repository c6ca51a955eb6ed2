"""Refuses an output that shares memory with itself or with an input."""

import itertools
from typing import Any

from torch import Tensor


class Apart:
    """It serves all tensors with the shapes and strides of these, wherever they lie."""

    def __init__(self, out: Tensor, inputs: dict[str, Tensor | None], own_name: str = "out") -> None:
        dimensions = sorted(_dimensions(out))
        reaches = itertools.accumulate((stride * (size - 1) for stride, size in dimensions), initial=0)
        if any(stride <= reach for (stride, _), reach in zip(dimensions, reaches, strict=False)):
            raise ValueError(f"{own_name} has strides {out.stride()}, with which its elements may overlap")
        self._name, self._width = own_name, _width(out)
        named = enumerate(inputs.items())
        self._inputs = [
            (index, name, _width(tensor)) for index, (name, tensor) in named if tensor is not None and tensor.numel()
        ]

    def check(self, out: Tensor, inputs: Any) -> None:
        start = out.data_ptr()
        for index, name, width in self._inputs:
            if -width < inputs[index].data_ptr() - start < self._width and not _in_other_columns(out, inputs[index]):
                raise ValueError(f"{self._name} overlaps {name} in memory")


def _dimensions(tensor: Tensor) -> list[tuple[int, int]]:
    """The stride in bytes, and the size, of each dimension that has more than one element."""
    pairs = zip(tensor.stride(), tensor.shape, strict=True)
    return [(stride * tensor.element_size(), size) for stride, size in pairs if size > 1]


def _width(tensor: Tensor, pitch: int = 0) -> int:
    """The bytes from the tensor's first to its last; or, if memory is seen as rows of `pitch`, its columns there."""
    steps = ((stride % pitch if pitch else stride) * (size - 1) for stride, size in _dimensions(tensor))
    return sum(steps) + tensor.element_size()


def _in_other_columns(x: Tensor, y: Tensor) -> bool:
    """Tensors whose ranges of addresses meet are still apart if they are different columns of the same rows."""
    distance = y.data_ptr() - x.data_ptr()
    pitches = {stride for stride, _ in _dimensions(x) + _dimensions(y) if stride}
    return any(_width(x, pitch) <= distance % pitch <= pitch - _width(y, pitch) for pitch in pitches)
