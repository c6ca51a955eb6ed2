"""Describes tensors, with any strides, to the kernels."""

from torch import Tensor

from quilt_gemm._native import Operand


def has_lines(stack: Tensor) -> bool:
    """Whether the last dimension is contiguous and the lines along it do not overlap."""
    _, lines, length = stack.shape
    return (length == 1 or stack.stride(2) == 1) and (lines == 1 or stack.stride(1) >= length)


def describe(stack: Tensor, transposed: bool = False) -> Operand:
    """PyTorch leaves the stride of a dimension of size 1 arbitrary, so it is not passed on."""
    groups, lines, _ = stack.shape
    return Operand(stack.data_ptr(), stack.stride(1) * (lines > 1), stack.stride(0) * (groups > 1), transposed)


class Operands:
    """Copies what the kernels cannot read in place, and keeps the copies alive until the launch is queued."""

    def __init__(self) -> None:
        self._copies: list[Tensor] = []

    def matrix(self, stack: Tensor) -> Operand:
        return describe(stack if has_lines(stack) else self._contiguous(stack))

    def aligned_matrix(self, stack: Tensor) -> Operand:
        """Every row starts on a multiple of 16 bytes, however many there are."""
        *lead, length = stack.shape
        size, operand = stack.element_size(), describe(stack)
        pitch = length + -length % (16 // size)
        if not has_lines(stack) or (stack.data_ptr() | (operand.stride | operand.group_stride) * size) % 16:
            self._copies.append(stack.new_empty(*lead, pitch)[..., :length].copy_(stack))
            operand = describe(self._copies[-1])
        operand.stride = operand.stride or pitch
        return operand

    def scales(self, stack: Tensor | None, quant: str) -> Operand:
        if stack is None:
            return Operand()
        if quant.startswith("Int4"):
            return describe(self._contiguous(stack), transposed=True)
        if quant == "ABQuantGrouped" and not has_lines(stack) and has_lines(stack.mT):
            return describe(stack.mT, transposed=True)
        return self.matrix(stack)

    def table(self, tensor: Tensor | None) -> int | None:
        return None if tensor is None else self._contiguous(tensor).data_ptr()

    def _contiguous(self, tensor: Tensor) -> Tensor:
        self._copies.append(tensor.contiguous())
        return self._copies[-1]
