"""Compiles and calls the benchmark's own C++ files, whose one function is as in run_stack.hpp."""

import ctypes
import subprocess
from pathlib import Path

import torch
from torch import Tensor

from bench.contenders import Contender
from bench.problem import Problem

ROOT = Path(__file__).resolve().parent.parent
SM90, SIMULATED = "quilt::Sm90", "quilt::Simulated<quilt::Sm90>"
COMPILERS = {
    SM90: "nvcc -x cu --expt-relaxed-constexpr -gencode=arch=compute_90a,code=sm_90a -Xcompiler=-fPIC",
    "quilt::Gfx90a": "hipcc -x hip --offload-arch=gfx90a",
    SIMULATED: "g++ -Wno-psabi -fPIC",
}
_WORKSPACE_BYTES = 256 << 20


def compile_file(name: str, macros: dict[str, str], output: Path, optimization: str = "-O2") -> None:
    """The macro TARGET chooses the compiler."""
    defines = "".join(f"#define QUILT_BENCH_{macro} {value}\n" for macro, value in macros.items())
    (source := output.with_suffix(".cpp")).write_text(f'{defines}#include "bench/{name}"\n')
    flags = "-std=c++20", optimization, f"-I{ROOT}", f"-I{ROOT}/include"
    subprocess.run([*COMPILERS[macros["TARGET"]].split(), *flags, "-c", str(source), "-o", str(output)], check=True)


def contender(name: str, compiled: Path, p: Problem) -> Contender:
    if not (library := compiled.with_suffix(".so")).exists():
        link = ["nvcc", str(compiled)] if p.a.is_cuda else ["g++", str(compiled), "-lboost_context"]
        subprocess.run([*link, "-shared", "-o", str(library)], check=True)
    function = ctypes.CDLL(str(library)).quilt_run
    function.restype = ctypes.c_bool
    out, workspace = p.new_output(), p.a.new_empty(_WORKSPACE_BYTES, dtype=torch.uint8)
    tensors = p.a, p.b, out, *((None, None) if p.mode == "bf16" else (p.a_scale, p.b_scale)), p.offsets, workspace
    sizes = (ctypes.c_int64 * 5)(p.groups, p.m, p.n, p.k, len(workspace))

    def run() -> Tensor:
        at = (ctypes.c_void_p * 7)(*(None if tensor is None else tensor.data_ptr() for tensor in tensors))
        if not function(at, sizes, ctypes.c_void_p(torch.cuda.current_stream().cuda_stream if p.a.is_cuda else 0)):
            raise RuntimeError(f"{name} refused {p.workload.name}")
        return out

    return Contender(name, run)
