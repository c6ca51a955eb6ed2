"""The compiled kernels, behind the C ABI of native/call.hpp and native/layer_call.hpp."""

import contextlib
import ctypes
import functools
from collections.abc import Callable
from ctypes import c_int64, c_void_p
from pathlib import Path

import torch

from quilt_gemm._simulator import watch

Kernel = Callable[[object], int]

TYPE_NAMES = {
    torch.float8_e4m3fn: "Fp8Ocp",
    torch.float8_e4m3fnuz: "Fp8Fnuz",
    torch.float16: "Fp16",
    torch.bfloat16: "Bf16",
    torch.float32: "Float32",
}
SCALE_TYPES = (torch.float32, torch.float16, torch.bfloat16)  # in the order of DataType
_NEEDS = {
    "cpu": "Boost.Context (on Debian, libboost-context-dev)",
    "cuda": "a supported GPU, and hipcc or nvcc",
}
_REFUSALS = {1, 2, 3}  # StatusCode's kInvalidArgument, kUnsupported and kWrongDevice


class Control(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("stream", "workspace")),
        *((name, c_int64) for name in ("workspace_bytes", "bytes_written", "stop")),
        ("message", ctypes.c_char * 1024),
    )


class Operand(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("stride", c_int64), ("group_stride", c_int64), ("transposed", c_int64))


class Call(ctypes.Structure):
    _fields_ = (
        *((name, Operand) for name in ("a", "b", "out", "a_scale", "b_scale")),
        *((name, c_void_p) for name in ("offsets", "counts", "zero_points", "order")),
        *((name, c_int64) for name in ("groups", "m", "n", "k", "k_batch", "expected_rows")),
        *((name, c_int64) for name in ("batch_invariant", "clear_unused_rows")),
        *((name, c_int64) for name in ("scale_block", "scale_type", "list_presets")),
        ("preset", ctypes.c_char_p),
        ("control", Control),
    )


class Weights(ctypes.Structure):
    _fields_ = (
        *((name, Operand) for name in ("values", "scales")),
        *((name, c_void_p) for name in ("zero_points", "order", "bias")),
        *((name, c_int64) for name in ("order_length", "scale_block", "scale_type")),
    )


class LayerCall(ctypes.Structure):
    _fields_ = (
        *((name, Operand) for name in ("x", "out")),
        *((name, Weights) for name in ("w13", "w2")),
        *((name, c_void_p) for name in ("topk_ids", "topk_weights", "expert_map")),
        *((name, c_int64) for name in ("tokens", "top_k", "experts", "global_experts", "int64_ids", "hidden")),
        *((name, c_int64) for name in ("intermediate", "activation", "interleaved", "shard_start")),
        *((name, c_int64) for name in ("max_workgroups", "expected_rows")),
        *((name, c_int64) for name in ("joint_blocks", "batch_invariant", "max_workspace_bytes")),
        ("control", Control),
    )


def _path(device_type: str) -> Path:
    return Path(__file__).with_name(f"libquilt_{device_type}.so")


@functools.cache
def _library(device_type: str) -> ctypes.CDLL:
    if device_type not in _NEEDS:
        raise ValueError(f"the tensors are on a {device_type} device, for which quilt_gemm has no back end")
    if not _path(device_type).exists():
        raise ValueError(
            f"the tensors are on a {device_type} device, but quilt_gemm was built without its back end; "
            f"install it again, with --no-cache-dir, on a machine that has {_NEEDS[device_type]}"
        )
    return ctypes.CDLL(str(_path(device_type)))


def backends() -> dict[str, list[str]]:
    """Map each type of device that this installation serves to the chips whose kernels it has.

    "cpu" is the simulator. "cuda" is the GPU, an AMD one too, as in PyTorch.
    """
    built = (name for name in _NEEDS if _path(name).exists())
    return {
        name: (ctypes.c_char_p.in_dll(_library(name), "quilt_chips").value or b"").decode().split(";") for name in built
    }


def kernel(
    device: torch.device, input_type: torch.dtype, quant: str, output_type: torch.dtype, suffix: str = ""
) -> Kernel:
    name = f"quilt_{TYPE_NAMES[input_type]}_{quant}_{TYPE_NAMES[output_type]}{suffix}"
    function: Kernel = getattr(_library(device.type), name)
    return function


def reorder_kernel(device: torch.device) -> Kernel:
    function: Kernel = _library(device.type).quilt_reorder
    return function


def _invoke(function: Kernel, call: Call | LayerCall) -> None:
    if code := function(ctypes.byref(call)):
        raise (ValueError if code in _REFUSALS else RuntimeError)(call.control.message.decode())


def _on(device: torch.device) -> contextlib.AbstractContextManager[object]:
    return torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext()


def list_presets(function: Kernel, device: torch.device) -> list[str]:
    call = Call(list_presets=1)
    with _on(device):
        _invoke(function, call)
    return list(call.control.message.decode().splitlines())


def launch(function: Kernel, call: Call | LayerCall, device: torch.device, bytes_to_write: Callable[[], int]) -> None:
    """Run `call` on the device's current stream, with a workspace from PyTorch's allocator.

    The simulator measures its progress against `bytes_to_write()`.
    """
    control = call.control
    with _on(device):
        control.workspace = None
        _invoke(function, call)
        workspace = torch.empty(max(control.workspace_bytes, 1), dtype=torch.uint8, device=device)
        control.workspace = workspace.data_ptr()
        if device.type == "cuda":
            control.stream = torch.cuda.current_stream().cuda_stream
            _invoke(function, call)
        else:
            watch(lambda: _invoke(function, call), control, bytes_to_write)
