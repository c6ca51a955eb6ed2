"""Quilt as a runner of SGLang's mixture-of-experts layers, between its dispatcher's two halves."""

from collections.abc import Callable
from typing import Any

from sglang.srt.layers.moe.moe_runner.base import DispatchMoeRunnerCore
from sglang.srt.layers.moe.moe_runner.runner import MoeRunner
from sglang.srt.layers.moe.token_dispatcher.standard import StandardCombineInput, StandardDispatchOutput
from sglang.srt.layers.moe.utils import RegisteredMoeRunnerBackend, get_moe_runner_backend

from quilt_gemm import Activation, fused_moe
from quilt_gemm._activation import FUNCTIONS


class _Backend(RegisteredMoeRunnerBackend):  # type: ignore[misc]
    def is_triton(self) -> bool:
        """SGLang then hands over the weights as the checkpoint has them."""
        return True


BACKEND = _Backend("quilt")


def create_moe_runner(original: Callable[..., None], method: Any, layer: Any, moe_runner_config: Any) -> None:
    original(method, layer, moe_runner_config)
    if get_moe_runner_backend().value == BACKEND.value:
        method.runner = MoeRunner(BACKEND, moe_runner_config)


class QuiltRunnerCore(DispatchMoeRunnerCore):  # type: ignore[misc]
    """It takes 16-bit and FP8 weights from the standard dispatcher, which has made the ids local."""

    @property
    def runner_backend(self) -> Any:
        return BACKEND

    def run_from_dispatch(self, dispatch_output: Any, quant_info: Any, runner_config: Any, hooks: Any = None) -> Any:
        config, weights = runner_config, quant_info
        for present, feature in (
            (not isinstance(dispatch_output, StandardDispatchOutput), type(dispatch_output).__name__),
            (hooks is not None, "LoRA"),
            (config.no_combine_rows or weights.fuse_swiglu_interleaved, "a layout of Triton's kernels"),
            (weights.use_mxfp8 or weights.use_int4_w4a16, "weights in SGLang's own packing"),
            (weights.block_shape not in (None, [128, 128]), f"blocks of {weights.block_shape}"),
        ):
            if present:
                raise ValueError(f"--moe-runner-backend quilt does not take {feature}")
        x, routing = dispatch_output.hidden_states, dispatch_output.topk_output
        weighs = config.apply_router_weight_on_input or not config.no_combine or config.no_combine_keep_router_weight
        activation = _activation(config)
        result = fused_moe(
            x,
            weights.w13_weight,
            weights.w2_weight,
            routing.topk_weights if weighs else None,
            routing.topk_ids,
            w13_scale=weights.w13_scale,
            w2_scale=weights.w2_scale,
            x_scale=weights.a13_scale,
            activation_scale=weights.a2_scale,
            activation=activation,
            interleaved=bool(activation.up_offset and config.gate_up_interleaved),
            w13_blocks="separate",  # SGLang cuts its shards between blocks
            shard_start=0,
            w13_bias=weights.b13,
            w2_bias=weights.b2,
            weigh_inputs=config.apply_router_weight_on_input,
            summed=not config.no_combine,
            out=x if config.inplace and not config.no_combine else None,
        )
        if not config.no_combine and config.routed_scaling_factor not in (None, 1):
            result *= config.routed_scaling_factor
        return StandardCombineInput(hidden_states=result)


def _activation(config: Any) -> Activation:
    name, alpha, limit = config.activation, config.gemm1_alpha, config.gemm1_clamp_limit
    if name == "situ" and config.is_gated:
        return Activation(gate_cap=4 if alpha is None else alpha, up_cap=limit)
    if name not in FUNCTIONS or config.gemm1_beta not in (None, 1):
        raise ValueError(f"--moe-runner-backend quilt does not take {name} with a gemm1_beta of {config.gemm1_beta}")
    if name != "silu" or not config.is_gated:
        return Activation(name, gated=config.is_gated)
    if alpha is not None:
        return Activation(alpha=alpha, limit=limit, up_offset=1)
    return Activation(limit=config.swiglu_limit) if limit is None else Activation(limit=limit, limit_after=True)
