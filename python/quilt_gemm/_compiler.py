"""Compiles one kernel's library, through apache-tvm-ffi."""

import functools
import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import ninja

from quilt_gemm._kernels import Kernel

SOURCES = {name: Path(__file__).with_name(name) for name in ("include", "native")}
_MOST_FILES = 10  # no library has more presets
# The builder takes its settings from the environment, so it gets a process of its own, which has no use for PyTorch.
_BUILD = (
    "import json, sys; sys.modules['torch'] = None; from tvm_ffi.cpp import build; build(**json.loads(sys.argv[1]))"
)


@dataclass(frozen=True)
class Compiler:
    name: str  # "c++", "hipcc" or "nvcc"
    path: Path | None  # None if it is not installed
    flags: tuple[str, ...]

    @property
    def needs(self) -> str:
        if self.name == "c++":
            return "a C++20 compiler and Boost.Context (on Debian, g++ and libboost-context-dev)"
        return f"{self.name}, on the PATH or under {'ROCM_PATH' if self.name == 'hipcc' else 'CUDA_HOME'}"


def compiler_for(chip: str, simulated: bool) -> Compiler:
    if simulated:  # more optimization would take longer than it saves
        return Compiler("c++", _find(os.environ.get("CXX", "c++")), ("-O1", "-Wno-psabi", "-fvisibility=hidden"))
    if chip == "sm_90a":
        path = _find("nvcc", os.environ.get("CUDA_HOME"), "/usr/local/cuda")
        return Compiler("nvcc", path, ("-O3", "--expt-relaxed-constexpr", "-Xcompiler=-fvisibility=hidden"))
    return Compiler("hipcc", _find("hipcc", os.environ.get("ROCM_PATH"), "/opt/rocm"), ("-O3", "-fvisibility=hidden"))


def _find(name: str, home: str | None = None, usual: str | None = None) -> Path | None:
    found = (shutil.which(name, path=f"{home}/bin") if home else None) or shutil.which(name)
    found = found or (shutil.which(name, path=f"{usual}/bin") if usual else None)
    return Path(found) if found else None


@functools.cache
def version_of(path: Path) -> str:
    return subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout


def build(kernel: Kernel, compiler: Compiler, folder: Path) -> Path:
    """Return the library, which is built in the empty `folder`. Raise RuntimeError with the compiler's messages."""
    assert compiler.path is not None
    # Each file reads the headers again, which for the simulator's few presets is most of the time.
    files = (
        1
        if kernel.simulated or kernel.function in ("widen", "quantize")
        else min(len(os.sched_getaffinity(0)), _MOST_FILES)
    )
    sources = [folder / f"part_{file}.{'cpp' if kernel.simulated else 'cu'}" for file in range(files)]
    for file, source in enumerate(sources):
        source.write_text(kernel.source(file, files))
    for name, target in SOURCES.items():  # the builder cannot take a path with spaces
        (folder / name).symlink_to(target)
    flags, home = [*compiler.flags, *(f"-I{name}" for name in SOURCES)], str(compiler.path.resolve().parent.parent)
    arguments = {
        "name": "quilt",
        "sources": list(map(str, sources)),
        "build_directory": str(folder),
        "backend": {"nvcc": "cuda", "hipcc": "hip"}.get(compiler.name),
        "extra_cflags" if kernel.simulated else "extra_cuda_cflags": flags,
        "extra_ldflags": ["-lboost_context"] if kernel.simulated else [f"-Wl,-rpath,{home}/lib64:{home}/lib"],
    }
    settings = {
        "PATH": os.pathsep.join([ninja.BIN_DIR, os.environ.get("PATH", "")]),
        "PYTHONPATH": os.pathsep.join(sys.path),
        "CXX": f"{shlex.quote(os.environ.get('CXX', 'c++'))} -Wl,--as-needed",  # the library needs no tvm_ffi to load
        "CUDA_HOME": home,
        "ROCM_HOME": home,
        "TVM_FFI_CUDA_ARCH_LIST": "9.0a",
        "TVM_FFI_ROCM_ARCH_LIST": kernel.chip,
    }
    command = [sys.executable, "-c", _BUILD, json.dumps(arguments)]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    if done.returncode:
        log = done.stderr.rpartition("ninja exited")[2][:4000]
        raise RuntimeError(f"{compiler.path} could not compile {kernel.name}, which needs {compiler.needs}:\n{log}")
    return folder / "quilt.so"
