"""Each pipeline as a file of one kernel: how long it takes to compile, and on a GPU how fast it is."""

import ctypes
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from bench.contenders import Contender
from bench.problem import Problem

_ROOT = Path(__file__).resolve().parent.parent
_TYPES = {
    "bf16": ("quilt::Bf16", "NoQuant"),
    "rowcol": ("quilt::Fp8<T>", "RowColQuant"),
    "blocks": ("quilt::Fp8<T>", "ABQuantGrouped"),
}
_COMPILERS = {
    "quilt::Sm90": "nvcc -x cu --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a -Xcompiler=-fPIC",
    "quilt::Gfx90a": "hipcc -x hip --offload-arch=gfx90a",
    "quilt::Simulated<quilt::Sm90>": "g++ -Wno-psabi",
}


@dataclass(frozen=True)
class Kernel:
    pipeline: str
    mode: str
    block: tuple[int, int, int]
    waves: tuple[int, int, int]
    rows: str = ""  # a pattern for the workloads that it is meant for


KERNELS = (
    Kernel("Mem", "rowcol", (16, 64, 256), (1, 4, 1), "decode"),
    Kernel("CompV3", "bf16", (128, 256, 32), (2, 4, 1), "dense_4096"),
    Kernel("CompV4", "bf16", (128, 256, 64), (2, 4, 1), "dense_4096"),
    Kernel("WarpSpecialized", "blocks", (256, 128, 128), (4, 2, 1)),
)


def compile_all(folder: Path) -> Iterator[tuple[Kernel, str, float]]:
    """Yield the seconds that each installed compiler takes for each kernel."""
    for target, command in _COMPILERS.items():
        compiler, *flags = command.split()
        for kernel in KERNELS:
            if not shutil.which(compiler) or (kernel.pipeline == "WarpSpecialized" and "Sm90" not in target):
                continue
            macros = {
                "TARGET": target,
                "PIPELINE": f"{kernel.pipeline}Pipeline",
                "BLOCK": str(kernel.block)[1:-1],
                "WAVES": str(kernel.waves)[1:-1],
            } | dict(zip(("INPUT", "QUANT"), _TYPES[kernel.mode], strict=True))
            source = folder / f"{kernel.pipeline}.cpp"
            defines = "".join(f"#define QUILT_BENCH_{name} {value}\n" for name, value in macros.items())
            source.write_text(f'{defines}#include "bench/one_kernel.cpp"\n')
            includes = [f"-I{_ROOT / path}" for path in (".", "include")]
            output = folder / f"{kernel.pipeline}.{compiler}.o"
            start = time.perf_counter()
            subprocess.run([compiler, *flags, "-std=c++20", "-O2", *includes, "-c", source, "-o", output], check=True)
            yield kernel, compiler, time.perf_counter() - start


def contender(kernel: Kernel, folder: Path, p: Problem) -> Contender:
    """`compile_all` must have filled the folder."""
    library = folder / f"{kernel.pipeline}.so"
    if not library.exists():
        subprocess.run(["nvcc", "-shared", folder / f"{kernel.pipeline}.nvcc.o", "-o", library], check=True)
    function = ctypes.CDLL(str(library)).quilt_run
    function.restype = ctypes.c_bool
    out, workspace = p.new_output(), p.a.new_empty(256, dtype=torch.uint8)
    scales = (None, None) if kernel.mode == "bf16" else (p.a_scale.data_ptr(), p.b_scale.data_ptr())
    at = (ctypes.c_void_p * 7)(p.a.data_ptr(), p.b.data_ptr(), out.data_ptr(), *scales, p.offsets.data_ptr())
    sizes = (ctypes.c_int64 * 4)(p.groups, p.m, p.n, p.k)

    def run() -> Tensor:
        at[6] = workspace.data_ptr()
        if not function(
            at, sizes, ctypes.c_size_t(len(workspace)), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        ):
            raise RuntimeError(f"{kernel.pipeline} refused {p.workload.name}")
        return out

    return Contender(f"quilt/{kernel.pipeline}", run)
