"""Importing this gives the models of Hugging Face transformers the choice `experts_implementation="quilt"`."""

from typing import Any

import torch
from torch import Tensor
from transformers.integrations.finegrained_fp8 import ALL_FP8_EXPERTS_FUNCTIONS, FP8Experts
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS

from quilt_gemm import fused_moe
from quilt_gemm.integrations._gates import activation_of


def experts_forward(module: Any, hidden: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    """The weights stay the module's own parameters. Raise ValueError if Quilt cannot express the module exactly."""
    first = "gate_up_proj" if module.has_gate else "up_proj"
    w13, w2 = getattr(module, first), module.down_proj
    if module.is_transposed:
        w13, w2 = w13.mT, w2.mT
    more: dict[str, Any] = {"activation": activation_of(module)}
    if module.has_gate:
        more["interleaved"] = not module.is_concatenated
    if module.has_bias:
        more |= {"w13_bias": getattr(module, f"{first}_bias"), "w2_bias": module.down_proj_bias}
    if w13.element_size() == 1 and isinstance(module, FP8Experts):
        more |= _fp8_arguments(module, first)
    if not vars(module).get("has_post_expert_norm"):
        return fused_moe(hidden, w13, w2, top_k_weights, top_k_index, **more)
    results = fused_moe(hidden, w13, w2, None, top_k_index, summed=False, **more)
    here = (top_k_index >= 0) & (top_k_index < len(w2))  # under expert parallelism the others are on other ranks
    normed: Tensor = module._apply_post_expert_norm(results.flatten(0, 1), (top_k_index * here).flatten())
    return (normed.view_as(results).float() * (top_k_weights * here)[..., None]).sum(1).to(results.dtype)


def _fp8_arguments(module: Any, first: str) -> dict[str, Any]:
    name, blocks = type(module).__name__, module.block_size
    if module.down_proj.dtype == torch.int8:
        raise ValueError(f"{name} has FP4 weights, which experts_implementation='quilt' does not take")
    if module.activation_scheme != "dynamic":
        raise ValueError(f"{name} has {module.activation_scheme} scales of activations, but Quilt's are dynamic")
    if blocks is not None and tuple(blocks) != (128, 128):
        raise ValueError(f"{name} has blocks of {list(blocks)}, but Quilt's are [128, 128]")
    scales = {"w13_scale": getattr(module, f"{first}_scale_inv"), "w2_scale": module.down_proj_scale_inv}
    return scales if blocks is None else scales | {"w13_blocks": "joint", "shard_start": 0}


ALL_EXPERTS_FUNCTIONS.register("quilt", experts_forward)
ALL_FP8_EXPERTS_FUNCTIONS.register("quilt", experts_forward)
