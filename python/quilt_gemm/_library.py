"""A kernel's compiled library, behind the C ABI of native/entry.hpp."""

import ctypes
import functools
from ctypes import c_char_p, c_int64, c_size_t
from typing import NoReturn

from quilt_gemm import _cache
from quilt_gemm._kernels import Kernel
from quilt_gemm._tuning import measured_choices

_REFUSALS = {1, 2, 3}  # StatusCode's kInvalidArgument, kUnsupported and kWrongDevice


def integers(names: str) -> list[tuple[str, type[c_int64]]]:
    return [(name, c_int64) for name in names.split()]


class Strides(ctypes.Structure):
    _fields_ = integers("stride group_stride transposed")


class Progress(ctypes.Structure):
    _fields_ = integers("bytes_written stop")


class Library:
    """Its functions take a call's sizes by reference, and its packed addresses as bytes."""

    def __init__(self, kernel: Kernel) -> None:
        loaded = _cache.load(kernel)
        self.run, self.workspace_bytes = loaded.quilt_run, loaded.quilt_workspace_bytes
        self._message, self._presets = loaded.quilt_message, loaded.quilt_presets
        self.workspace_bytes.restype = c_size_t
        self._message.restype = self._presets.restype = c_char_p
        self._follow = loaded.quilt_follow
        self.follow(measured_choices())

    def follow(self, choices: bytes) -> None:
        if self._follow(choices, c_size_t(len(choices))):
            raise ValueError(f"QUILT_TUNING: {self._message().decode()}")

    def fail(self, code: int) -> NoReturn:
        """Raise the error of this thread's last `run`."""
        raise (ValueError if code in _REFUSALS else RuntimeError)(self._message().decode())

    def presets(self) -> dict[str, str]:
        return dict(line.split(" ", 1) for line in self._presets().decode().splitlines())


library_of = functools.cache(Library)
