"""The compilers that make AMD's machine code."""

import functools
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / "build/isa"
INSTALLED = ROOT / "build/compilers"  # by ./dev isa
COMPILERS = ("clang22", "rocm7.0.2", "rocm7.2.2", "clang19", "fast-math")
_TOO_OLD = {"gfx950": ("clang19",), "gfx1250": ("clang19", "rocm7.0.2", "rocm7.2.2")}
_SHIM = f"--include={ROOT}/cmake/old_hip_headers.h"
_COMMON = "-x hip -std=c++20 -O3 --rocm-path=/usr -nogpulib --cuda-device-only --no-gpu-bundle-output"


@functools.cache
def _front_end(compiler: str) -> list[str]:
    if compiler.startswith("rocm"):
        # The compiler from conda-forge must use this system's standard library, as HIP's headers do.
        gcc = Path(subprocess.check_output(["g++", "-print-libgcc-file-name"], text=True)).parent
        system = f"--gcc-install-dir={gcc}", "--sysroot=/", f"--target={gcc.parent.name}"
        return [str(INSTALLED / "clang20/bin/clang++"), *system]
    return {
        "clang22": ["clang++-22"],
        "clang19": ["clang++-19", "-D_GLIBCXX_ASSERTIONS"],  # which newer standard libraries have in part by default
        "fast-math": ["clang++-22", "-ffast-math", "-fgpu-flush-denormals-to-zero"],
    }[compiler]


def _precompiled(chip: str, compiler: str) -> Path | None:
    """Older compilers cannot read HIP's headers back once they are precompiled."""
    return OUTPUT / chip / f"headers.{compiler}.pch" if _front_end(compiler)[0] == "clang++-22" else None


def _compile(compiler: str, chip: str, *arguments: str | Path) -> None:
    command = *_front_end(compiler), *_COMMON.split(), f"--offload-arch={chip}", f"-I{ROOT}/include", *arguments
    subprocess.run(command, check=True)


def prepare(chip: str, compilers: list[str]) -> None:
    """Precompile the headers, which would take half of each preset's time."""
    (OUTPUT / chip).mkdir(parents=True, exist_ok=True)
    for compiler in compilers:
        if path := _precompiled(chip, compiler):
            _compile(
                compiler, chip, _SHIM, "--include=quilt/quilt.hpp", "-S", "-Xclang", "-emit-pch", os.devnull, "-o", path
            )


def build(source: Path, chip: str, name: str, macros: dict[str, object], compilers: list[str]) -> dict[str, Path]:
    """Return the code object of each compiler. AMD's optimizers and back ends share one front end's IR."""
    built: dict[str, Path] = {}
    bitcode = None
    for compiler in compilers:
        if compiler in _TOO_OLD.get(chip, ()):
            continue
        path = built[compiler] = OUTPUT / chip / (f"{name}.co" if compiler == "clang22" else f"{name}.{compiler}.co")
        headers = _precompiled(chip, compiler)
        flags = [f"-D{macro}={value}" for macro, value in macros.items()] + ["-c", str(source)]
        flags += ["-Xclang", "-include-pch", "-Xclang", str(headers)] if headers else [_SHIM]
        if not compiler.startswith("rocm"):
            _compile(compiler, chip, *flags, "-o", path)
            continue
        if bitcode is None:
            bitcode = OUTPUT / chip / f"{name}.bc"
            _compile(compiler, chip, *flags, "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-o", bitcode)
        library, unlinked = INSTALLED / compiler / "rocm/llvm/librocmllvm.so", path.with_suffix(".o")
        subprocess.run(
            [sys.executable, Path(__file__).with_name("back_end.py"), library, chip, bitcode, unlinked], check=True
        )
        subprocess.run(["ld.lld-22", "-shared", unlinked, "-o", path], check=True)
    return built
