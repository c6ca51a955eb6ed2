"""Takes FP8 checkpoints to the flavour that gfx942 reads."""

import torch
from torch import Tensor

from quilt_gemm._dtypes import as_float32


def ocp_to_fnuz(weight: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """Return float8_e4m3fnuz weights and float32 scales that mean exactly what the float8_e4m3fn ones do.

    The same bits mean half as much, so they stay and the scales double. Only negative zero changes.

    Raises:
        ValueError: a dtype is wrong, or a value is not finite.
    """
    if weight.dtype != torch.float8_e4m3fn:
        raise ValueError(f"weight has dtype {weight.dtype}, but must have {torch.float8_e4m3fn}")
    if not scale.is_floating_point() and scale.dtype != torch.uint8:
        raise ValueError(f"scale has dtype {scale.dtype}, but must be floating-point, or e8m0 as uint8")
    codes, doubled = weight.view(torch.uint8), 2 * as_float32(scale)
    for name, bad, fault in (
        ("weight", codes & 0x7F == 0x7F, "NaN"),
        ("scale", ~doubled.isfinite(), "not finite once doubled"),
    ):
        if bad.any():
            raise ValueError(f"{name}{bad.nonzero()[0].tolist()} is {fault}")
    return codes.masked_fill(codes == 0x80, 0).view(torch.float8_e4m3fnuz), doubled
