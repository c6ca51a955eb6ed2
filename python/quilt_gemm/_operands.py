"""Describes tensors of any strides and dtypes to the kernels, and notes which must be copied first."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from quilt_gemm._library import Strides

Convert = Callable[[Any], Tensor]


def has_lines(stack: Tensor) -> bool:
    """Whether the last dimension is contiguous and the lines along it do not overlap."""
    _, lines, length = stack.shape
    return (length == 1 or stack.stride(2) == 1) and (lines == 1 or stack.stride(1) >= length)


def strides_of(stack: Tensor, transposed: bool = False) -> Strides:
    """PyTorch leaves the stride of a dimension of size 1 arbitrary, so it is not passed on."""
    groups, lines, _ = stack.shape
    return Strides(stack.stride(1) * (lines > 1), stack.stride(0) * (groups > 1), transposed)


def stacked(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() == 3 else tensor[None]


def _in_lines(stack: Tensor) -> Tensor:
    return stack if has_lines(stack) else stack.contiguous()


class Operands:
    """Each method takes the index of a tensor, and a function that gives it the kernel's dtype and dimensions."""

    def __init__(self, tensors: Sequence[Tensor | None]) -> None:
        self.tensors = list(tensors)
        self.copies: list[tuple[int, Convert]] = []

    def matrix(self, index: int, convert: Convert, contiguous: bool = False) -> Strides:
        arrange: Convert = Tensor.contiguous if contiguous else _in_lines
        return strides_of(self._take(index, lambda tensor: arrange(stacked(convert(tensor)))))

    def aligned_matrix(self, index: int, convert: Convert) -> Strides:
        """Every row starts on a multiple of 16 bytes, however many there are."""

        def aligned(tensor: Tensor) -> Tensor:
            stack = stacked(convert(tensor))
            size, strides = stack.element_size(), strides_of(stack)
            if has_lines(stack) and (stack.data_ptr() | (strides.stride | strides.group_stride) * size) % 16 == 0:
                return stack
            return stack.new_empty(*stack.shape[:2], _pitch(stack))[..., : stack.shape[2]].copy_(stack)

        strides = strides_of(stack := self._take(index, aligned))
        strides.stride = strides.stride or _pitch(stack)
        return strides

    def scales(self, index: int, convert: Convert | None, quant: str) -> Strides:
        """Scales in blocks may lie either way."""
        if quant == "none":
            return Strides()
        stack_of: Convert = convert or stacked
        if quant.startswith("int4"):
            return strides_of(self._take(index, Tensor.contiguous), transposed=True)
        if quant.startswith("blocks") and not has_lines(stack := stack_of(self.tensors[index])) and has_lines(stack.mT):
            return strides_of(self._take(index, stack_of).mT, transposed=True)
        return self.matrix(index, stack_of)

    def table(self, index: int, convert: Convert = Tensor.contiguous) -> Tensor | None:
        if self.tensors[index] is None:
            return None
        return self._take(index, lambda tensor: convert(tensor).contiguous())

    def _take(self, index: int, convert: Convert) -> Tensor:
        """A conversion that only makes a view leaves the address as it is, so calls need not repeat it."""
        given = self.tensors[index]
        step: Convert = (
            (lambda tensor: convert(tensor.resolve_neg())) if given is not None and given.is_neg() else convert
        )
        taken = step(given)
        if given is None or taken.data_ptr() != given.data_ptr():
            self.copies.append((index, step))
        return taken


def _pitch(stack: Tensor) -> int:
    return stack.shape[2] + -stack.shape[2] % (16 // stack.element_size())
