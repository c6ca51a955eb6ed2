"""Each pipeline as a file of one kernel: how long it takes to compile, and on a GPU how fast it is."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import own_kernels

_TYPES = {
    "bf16": ("quilt::Bf16", "NoQuant"),
    "rowcol": ("quilt::Fp8<T>", "RowColQuant"),
    "blocks": ("quilt::Fp8<T>", "ABQuantGrouped"),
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
    for target, command in own_kernels.COMPILERS.items():
        compiler = command.split()[0]
        for kernel in KERNELS:
            if not shutil.which(compiler) or (kernel.pipeline == "WarpSpecialized" and "Sm90" not in target):
                continue
            macros = {
                "TARGET": target,
                "PIPELINE": f"{kernel.pipeline}Pipeline",
                "BLOCK": str(kernel.block)[1:-1],
                "WAVES": str(kernel.waves)[1:-1],
            } | dict(zip(("INPUT", "QUANT"), _TYPES[kernel.mode], strict=True))
            start = time.perf_counter()
            own_kernels.compile_file("one_kernel.cpp", macros, folder / f"{kernel.pipeline}.{compiler}.o")
            yield kernel, compiler, time.perf_counter() - start
