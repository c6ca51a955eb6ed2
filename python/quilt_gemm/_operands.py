"""Describes tensors of any strides and dtypes to the kernels, and notes which must be copied first."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from quilt_gemm._checks import BLOCK
from quilt_gemm._kernels import Operand
from quilt_gemm._library import Strides

Convert = Callable[[Any], Tensor]


def has_lines(stack: Tensor) -> bool:
    """Whether the last dimension is contiguous and the lines along it do not overlap."""
    _, lines, length = stack.shape
    return (length == 1 or stack.stride(2) == 1) and (lines == 1 or stack.stride(1) >= length)


def lies_transposed(stack: Tensor) -> bool:
    return not has_lines(stack) and has_lines(stack.mT)


def strides_of(stack: Tensor, transposed: bool = False) -> Strides:
    """PyTorch leaves the stride of a dimension of size 1 arbitrary, so it is not passed on."""
    groups, lines, _ = stack.shape
    return Strides(stack.stride(1) * (lines > 1), stack.stride(0) * (groups > 1), transposed)


def stacked(tensor: Tensor) -> Tensor:
    return tensor if tensor.dim() == 3 else tensor[None]


def in_lines(stack: Tensor) -> Tensor:
    return stack if has_lines(stack) else stack.contiguous()


class Operands:
    """Each method takes the index of a tensor, and a function that gives it the kernel's dtype and dimensions."""

    def __init__(self, tensors: Sequence[Tensor | None]) -> None:
        self.tensors = list(tensors)
        self.copies: list[tuple[int, Convert]] = []

    def matrix(self, index: int, convert: Convert, layout: str = "") -> Strides:
        if layout == "Transposed":
            return strides_of(self._take(index, lambda tensor: in_lines(convert(tensor).mT)))
        arrange: Convert = Tensor.contiguous if layout == "Preshuffled" else in_lines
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

    def scales(self, index: int, convert: Convert, operand: Operand) -> Strides:
        """Scales in blocks of 128 may lie either way."""
        if not operand.scales.rows:
            return Strides()
        if operand.type == "Int4":
            return strides_of(self._take(index, Tensor.contiguous), transposed=True)
        if operand.scales.k == BLOCK and lies_transposed(convert(self.tensors[index])):
            return strides_of(self._take(index, convert).mT, transposed=True)
        return self.matrix(index, convert)

    def table(self, index: int, convert: Convert = Tensor.contiguous) -> Tensor | None:
        if self.tensors[index] is None:
            return None
        return self._take(index, lambda tensor: convert(tensor).contiguous())

    def anywhere(self, index: int, convert: Convert) -> Tensor | None:
        """The kernel takes any strides."""
        return None if self.tensors[index] is None else self._take(index, convert)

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
