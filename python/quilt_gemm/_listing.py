"""Lists the kernels that grouped_gemm chooses among, and the chips that this machine can serve."""

import subprocess

import torch

from quilt_gemm._cache import cache_folder
from quilt_gemm._checks import FP8, HALVES
from quilt_gemm._compiler import compiler_for
from quilt_gemm._kernels import GPUS, RUNS, SIMULATED, SQUARES, TYPES, Operand, chip_of, kernel_for
from quilt_gemm._library import library_of
from quilt_gemm._packed import PackedWeights
from quilt_gemm._weights import Packing, take_apart


def presets(
    dtype: torch.dtype = torch.bfloat16, device: torch.device | str = "cpu", *, weights: PackedWeights | None = None
) -> dict[str, str]:
    """Map each name that `grouped_gemm` takes as its `preset` to the target, pipeline and tile for that `dtype`.

    Four-bit `weights` have their own, which depend on their format and their blocks.
    """
    if dtype not in (*FP8, *HALVES):
        raise ValueError(f"dtype ({dtype}) must be FP8, float16 or bfloat16")
    a = b = Operand(TYPES[dtype])
    if weights is None:
        a, b = (a._replace(scales=RUNS), b._replace(scales=SQUARES)) if dtype in FP8 else (a, b)
    elif isinstance(weights, PackedWeights) and dtype in HALVES:
        packing = Packing(*take_apart("", weights, None)[1])
        b = packing.operand(weights.scales) if packing.format else b._replace(layout="Preshuffled")
    else:
        raise ValueError(f"weights must be PackedWeights, and dtype ({dtype}) then float16 or bfloat16")
    output = dtype if dtype in HALVES else torch.bfloat16
    return library_of(kernel_for("grouped_gemm", torch.device(device), a, b, output)).presets()


def backends() -> dict[str, list[str]]:
    """Map each type of device that this machine can serve to its chips: those with a compiler, or kernels in the cache.

    "cpu" is the simulator. "cuda" is the GPU, an AMD one too, as in PyTorch.
    """
    gpus = sorted({chip_of(torch.device("cuda", index)) for index in range(torch.cuda.device_count())} & set(GPUS))
    served = {
        "cpu": [chip for chip in SIMULATED if _serves(chip, True)],
        "cuda": [chip for chip in gpus if _serves(chip, False)],
    }
    return {device: chips for device, chips in served.items() if chips}


def _serves(chip: str, simulated: bool) -> bool:
    if any(cache_folder().glob(f"*-{'simulated_' * simulated}{chip}-*/*.so")):
        return True
    if (compiler := compiler_for(chip, simulated).path) is None or not simulated:
        return compiler is not None
    probe = b"#if !__has_include(<boost/context/fiber.hpp>)\n#error\n#endif\n"
    return subprocess.run([compiler, "-E", "-xc++", "-"], input=probe, capture_output=True, check=False).returncode == 0
