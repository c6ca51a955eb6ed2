"""The entry points through which servers find Quilt. Nothing changes in a server unless its backend is named."""

import functools
import importlib
from typing import Any

VLLM_BACKENDS = ("quilt", "quilt_batched")


def register_with_vllm() -> None:
    from vllm.platforms import current_platform

    platform = type(current_platform)
    others = getattr(platform, "get_moe_backends", None)
    if others is None or hasattr(others, "is_quilts"):  # that vLLM has no outside backends, or has these already
        return

    def get_moe_backends(_platform: Any) -> dict[str, Any]:
        """vLLM prefers outside backends to its own, so a model that did not ask for these is not shown them."""
        from vllm.config import get_current_vllm_config_or_none

        config = get_current_vllm_config_or_none()
        if config is not None and config.kernel_config.moe_backend not in VLLM_BACKENDS:
            return dict(others())
        return dict(others()) | dict(importlib.import_module("quilt_gemm.integrations.vllm").BACKENDS)

    vars(get_moe_backends)["is_quilts"] = True
    platform.get_moe_backends = classmethod(get_moe_backends)

    # Only FP8 asks the platform, so the choice for 16 bits is wrapped.
    method: Any = importlib.import_module("vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method")
    select = method.select_unquantized_moe_backend

    @functools.wraps(select)
    def select_with_quilt(moe_config: Any) -> Any:
        if moe_config.moe_backend not in VLLM_BACKENDS:
            return select(moe_config)
        return importlib.import_module("quilt_gemm.integrations.vllm").select_unquantized(moe_config)

    method.select_unquantized_moe_backend = select_with_quilt


def register_with_sglang() -> None:
    from sglang.srt.arg_groups.choices import add_moe_runner_backend_choices
    from sglang.srt.layers.moe.moe_runner.runner import register_moe_runner_core
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    from quilt_gemm.integrations import sglang

    add_moe_runner_backend_choices([sglang.BACKEND.value])
    register_moe_runner_core(sglang.BACKEND.value, sglang.QuiltRunnerCore)
    for method in ("unquant.UnquantizedFusedMoEMethod", "fp8.Fp8MoEMethod"):
        target = f"sglang.srt.layers.quantization.{method}.create_moe_runner"
        HookRegistry.register(target, sglang.create_moe_runner, HookType.AROUND)
