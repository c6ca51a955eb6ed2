"""Checks a call once for each set of shapes, strides and options, so that the next like it only launches."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch._C._dynamo.guards import TensorGuards

from quilt_gemm._kernels import Kernel
from quilt_gemm._library import Progress, library_of
from quilt_gemm._operands import Operands
from quilt_gemm._simulator import watch

Tensors = Sequence[Tensor | None]
_Made = TypeVar("_Made")
_MOST_PLANS = 4096
_MOST_ALIKE = 16  # such as the two products of a layer, or layers on several devices
_PLAIN = {Tensor, torch.nn.Parameter, type(None)}
_plans: dict[object, list[tuple[Callable[..., bool], Any]]] = {}


def plan_for(make: Callable[[Any, Any], _Made], tensors: Any, options: tuple[object, ...]) -> _Made:
    """`make` checks the tensors, and may look at all that they have but their values and addresses."""
    given = [tensor for tensor in tensors if tensor is not None]
    try:
        key = (make, options, tensors[0].shape, *map(type, tensors))
    except (AttributeError, RuntimeError):  # it is no dense tensor, and the checks say so
        return make(tensors, options)
    for fits, plan in _plans.get(key, ()):
        if fits(*given):
            return plan  # type: ignore[no-any-return]
    plan = make(tensors, options)
    if len(_plans) >= _MOST_PLANS:
        _plans.clear()
    # This is torch.compile's test that tensors have the same sizes, strides, dtypes, devices and kinds as before.
    guards = TensorGuards(*given, dynamic_dims_sizes=None, dynamic_dims_strides=None)
    _plans[key] = [(guards.check, plan), *_plans.get(key, ())][:_MOST_ALIKE]
    return plan


def needs_operator(tensors: Tensors) -> bool:
    """Whether PyTorch traces or transforms this call, and so must see it as an operator. That costs far more."""
    if torch.compiler.is_compiling() or _len_torch_dispatch_stack() or _are_functorch_transforms_active():
        return True
    if not _PLAIN.issuperset(map(type, tensors)):
        return any(isinstance(tensor, Tensor) and type(tensor) not in _PLAIN for tensor in tensors)
    return _is_tracing() or getattr(tensors[0], "is_meta", False)


def allocator(dtype: torch.dtype, device: torch.device, zeros: bool = False) -> Callable[..., Tensor]:
    """A tensor's method has no dtype and device to parse, and so takes two thirds of the time of torch.empty."""
    model = torch.empty(0, dtype=dtype, device=device)
    return model.new_zeros if zeros else model.new_empty


class Launch:
    """Starts one library with fixed sizes, on the current stream and with a workspace from PyTorch's allocator."""

    def __init__(self, kernel: Kernel, call: ctypes.Structure, operands: Operands, device: torch.device) -> None:
        self._library, self._call = library_of(kernel), ctypes.byref(call)
        self._allocate = allocator(torch.uint8, device)
        self._index = None if kernel.simulated else device.index
        self._copies = operands.copies
        self._pack = struct.Struct(f"{5 + len(operands.tensors)}P").pack  # a Context, the result and the tensors
        addresses = [0 if tensor is None else tensor.data_ptr() for tensor in operands.tensors]
        self._bytes = self._library.workspace_bytes(self._call, self._pack(0, 0, 0, 0, 0, *addresses))

    def __call__(
        self, out: Tensor, tensors: Tensors, bytes_to_write: Callable[[Tensors], int], workspace: Tensor | None = None
    ) -> None:
        """The simulator measures its progress against `bytes_to_write`."""
        if self._index is not None and self._index != torch._C._cuda_getDevice():
            with torch.cuda.device(self._index):
                return self(out, tensors, bytes_to_write, workspace)
        if self._copies:
            tensors = list(tensors)
            for index, convert in self._copies:
                tensors[index] = convert(tensors[index])
        addresses = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
        if workspace is None:
            workspace = self._allocate(self._bytes)
        if self._index is None:
            progress = Progress()
            packed = self._pack(
                0, workspace.data_ptr(), self._bytes, ctypes.addressof(progress), out.data_ptr(), *addresses
            )
            return watch(lambda: self._run(packed), progress, lambda: bytes_to_write(tensors))
        stream = torch._C._cuda_getCurrentRawStream(self._index)
        return self._run(self._pack(stream, workspace.data_ptr(), self._bytes, 0, out.data_ptr(), *addresses))

    def _run(self, addresses: bytes) -> None:
        if code := self._library.run(self._call, addresses):
            self._library.fail(code)


def launch_once(kernel: Kernel, call: ctypes.Structure, out: Tensor, tensors: Tensors) -> Tensor:
    """The kernel can read the tensors as they are. This keeps no plan, and so suits the large products of training."""
    Launch(kernel, call, Operands(tensors), out.device)(out, tensors, lambda _: out.nbytes)
    return out
