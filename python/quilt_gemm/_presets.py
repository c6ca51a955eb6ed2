"""Lists the kernels that grouped_gemm chooses among."""

import torch

from quilt_gemm._native import TYPE_NAMES, kernel, list_presets
from quilt_gemm._packed import PackedWeights, quant_of


def presets(
    dtype: torch.dtype = torch.bfloat16, device: torch.device | str = "cpu", *, weights: PackedWeights | None = None
) -> dict[str, str]:
    """Map each name that `grouped_gemm` takes as its `preset` to the target, pipeline and tile for that `dtype`.

    Four-bit `weights` have their own, which depend on their format and their blocks.
    """
    if dtype not in TYPE_NAMES or dtype == torch.float32:
        raise ValueError(f"dtype ({dtype}) must be FP8, float16 or bfloat16")
    if weights is None:
        quant = "ABQuantGrouped" if dtype.itemsize == 1 else "NoQuant"
    elif isinstance(weights, PackedWeights) and dtype.itemsize == 2:
        quant = quant_of(weights)
    else:
        raise ValueError(f"weights must be PackedWeights, and dtype ({dtype}) then float16 or bfloat16")
    device = torch.device(device)
    return dict(line.split(" ", 1) for line in list_presets(kernel(device, dtype, quant, torch.bfloat16), device))
