"""Keeps each kernel's library on disk, by its source, its chip and its compiler."""

import contextlib
import ctypes
import functools
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import filelock

from quilt_gemm._compiler import SOURCES, Compiler, build, compiler_for, version_of
from quilt_gemm._kernels import Kernel


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


@functools.cache
def _headers() -> str:
    return _digest(*(path.read_bytes() for root in SOURCES.values() for path in sorted(root.rglob("*.hpp"))))


def cache_folder() -> Path:
    """Return the part of the cache that is for this release's headers."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "quilt_gemm"
    return Path(os.environ.get("QUILT_CACHE_DIR") or usual).expanduser() / _headers()


def _say(text: str) -> None:
    print(f"quilt_gemm: {text}", file=sys.stderr, flush=True)


def _intact(folder: Path, maker: str) -> Path | None:
    """A file's name ends with the digest of its bytes, because loading a damaged library may crash the process."""
    with contextlib.suppress(OSError):
        for path in sorted(folder.glob(f"{maker}-*.so")):
            if path.stem.endswith(_digest(path.read_bytes())):
                return path
    return None


def _place(kernel: Kernel, compiler: Compiler) -> tuple[Path, str]:
    """Return the kernel's folder and its compiler's digest. With no compiler, any one's library serves."""
    folder = cache_folder() / f"{kernel.name}-{_digest(kernel.source(0, 1).encode(), str(compiler.flags).encode())}"
    return folder, "*" if compiler.path is None else _digest(version_of(compiler.path).encode())


def store(kernel: Kernel) -> Path:
    """Return the kernel's library in the cache, compiling it if need be. Raise OSError if it cannot be written."""
    compiler = compiler_for(kernel.chip, kernel.simulated)
    folder, maker = _place(kernel, compiler)
    if found := _intact(folder, maker):
        return found
    if compiler.path is None:
        raise RuntimeError(
            f"{kernel.name} is not in the cache ({cache_folder()}), and compiling it needs {compiler.needs}; "
            "install that, or fill the cache elsewhere with python -m quilt_gemm.precompile"
        )
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / "lock"), tempfile.TemporaryDirectory() as scratch:
        if found := _intact(folder, maker):  # another process has just made it
            return found
        _say(f"compiling {kernel.name} with {compiler.path.name}, once")
        library = build(kernel, compiler, Path(scratch))
        # It appears whole or not at all.
        return Path(shutil.copy(library, folder / "partial")).replace(
            folder / f"{maker}-{_digest(library.read_bytes())}.so"
        )


def load(kernel: Kernel) -> ctypes.CDLL:
    try:
        path = store(kernel)
    except OSError as error:
        _say(
            f"the cache cannot be written ({error}), so {kernel.name} is compiled for this process; set QUILT_CACHE_DIR"
        )
        with tempfile.TemporaryDirectory() as scratch:
            return ctypes.CDLL(str(build(kernel, compiler_for(kernel.chip, kernel.simulated), Path(scratch))))
    return ctypes.CDLL(str(path))
