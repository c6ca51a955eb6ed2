"""Quilt as the experts of vLLM's modular kernel, whose other half does the communication."""

import functools
from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.fused_moe import modular_kernel, topk_weight_and_reduce
from vllm.model_executor.layers.fused_moe.oracle.unquantized import UnquantizedMoeBackend
from vllm.model_executor.layers.quantization.utils import quant_utils

from quilt_gemm import Activation, fused_moe
from quilt_gemm._activation import FUNCTIONS

_NAMES = (
    *FUNCTIONS,
    *(f"{name}_no_mul" for name in FUNCTIONS),
    "swigluoai",
    "swigluoai_uninterleave",
    "swiglustep",
    "situ",
)
_WEIGHTS = (quant_utils.kFp8Static128BlockSym, quant_utils.kFp8StaticChannelSym, quant_utils.kFp8StaticTensorSym)
_INPUTS = (
    quant_utils.kFp8Dynamic128Sym,
    quant_utils.kFp8DynamicTokenSym,
    quant_utils.kFp8DynamicTensorSym,
    quant_utils.kFp8StaticTensorSym,
)
_PARTIALS_BYTES = 2**26  # Stream-K takes no more, on any chip
_MOST_BYTES = 2**31


class QuiltExperts(modular_kernel.FusedMoEExpertsModular):  # type: ignore[misc]
    """It takes [tokens, H], in 16 bits or FP8."""

    @staticmethod
    def activation_format() -> Any:
        return modular_kernel.FusedMoEActivationFormat.Standard

    @staticmethod
    def _supports_current_device() -> bool:
        return True  # a call names a chip that has no kernels

    @staticmethod
    def _supports_no_act_and_mul() -> bool:
        return True

    @staticmethod
    def _supports_expert_bias() -> bool:
        return True

    @staticmethod
    def _supports_batch_invariance() -> bool:
        return True

    @staticmethod
    def _supports_quant_scheme(weight_key: Any, activation_key: Any) -> bool:
        return (weight_key, activation_key) == (None, None) or (weight_key in _WEIGHTS and activation_key in _INPUTS)

    @staticmethod
    def _supports_activation(activation: Any) -> bool:
        return activation.value in _NAMES

    @staticmethod
    def _supports_parallel_config(moe_parallel_config: Any) -> bool:
        """These communicate in layouts of their own."""
        own = ("use_fi_nvl_two_sided_kernels", "use_fi_nvl_one_sided_kernels", "use_moonep_kernels")
        return not any(getattr(moe_parallel_config, name) for name in own)

    def finalize_weight_and_reduce_impl(self) -> Any:
        return topk_weight_and_reduce.TopKWeightAndReduceNoOP()

    def workspace_shapes(self, tokens: int, n: int, hidden: int, top_k: int, *_others: Any) -> Any:
        """vLLM lays the output over the first workspace, so Quilt takes the second."""
        return (0,), _workspace(tokens * top_k, n, hidden), (tokens, hidden)

    def apply(
        self,
        output: Tensor,
        hidden_states: Tensor,
        w1: Tensor,
        w2: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        activation: Any,
        global_num_experts: int,
        expert_map: Tensor | None,
        a1q_scale: Tensor | None,
        a2_scale: Tensor | None,
        workspace13: Tensor,
        workspace2: Tensor,
        expert_tokens_meta: Any,
        apply_router_weight_on_input: bool,
    ) -> None:
        if self.post_gemm2_hook is not None:
            raise ValueError("this model finishes its experts' results itself, which Quilt's backend does not offer")
        fused_moe(
            hidden_states,
            w1,
            w2,
            **self._routing(topk_weights, topk_ids, expert_map, expert_tokens_meta, apply_router_weight_on_input),
            w13_scale=self.w1_scale,
            w2_scale=self.w2_scale,
            x_scale=a1q_scale,
            activation_scale=a2_scale if self.block_shape is None else None,
            activation=_activation(activation.value, self.activation_config),
            interleaved=activation.value == "swigluoai",
            w13_blocks="separate",  # vLLM cuts its shards between blocks
            shard_start=0,
            w13_bias=self.w1_bias,
            w2_bias=self.w2_bias,
            out=output,
            workspace=workspace2,
            batch_invariant=envs.VLLM_BATCH_INVARIANT,
        )

    def _routing(self, weights: Tensor, ids: Tensor, expert_map: Any, _meta: Any, weighed: bool) -> dict[str, Any]:
        return {
            "topk_weights": torch.ones_like(weights) if weighed else weights,
            "topk_ids": ids,
            "expert_map": expert_map,
        }


class BatchedQuiltExperts(QuiltExperts):
    """It takes [experts, capacity, H], and leaves the weighted sum to the other half."""

    @staticmethod
    def activation_format() -> Any:
        return modular_kernel.FusedMoEActivationFormat.BatchedExperts

    def finalize_weight_and_reduce_impl(self) -> Any:
        return topk_weight_and_reduce.TopKWeightAndReduceDelegate()

    def workspace_shapes(self, tokens: int, n: int, hidden: int, top_k: int, *others: Any) -> Any:
        """Here `tokens` is each expert's capacity."""
        experts = others[1]
        return (0,), _workspace(experts * tokens, n, hidden), (experts, tokens, hidden)

    def _routing(self, weights: Tensor, ids: Tensor, expert_map: Any, meta: Any, weighed: bool) -> dict[str, Any]:
        return {
            "topk_weights": None,
            "topk_ids": None,
            "counts": meta.expert_num_tokens[: self.moe_config.num_local_experts],
        }


BACKENDS = {"quilt": QuiltExperts, "quilt_batched": BatchedQuiltExperts}


def select_unquantized(moe_config: Any) -> tuple[Any, type[QuiltExperts]]:
    """Triton's backend is the one for which vLLM leaves the weights as they are."""
    experts = BACKENDS[moe_config.moe_backend]
    supported, reason = experts.is_supported_config(experts, moe_config, None, None, moe_config.activation_format)
    if not supported:
        raise ValueError(f"moe_backend={moe_config.moe_backend!r}: {reason}")
    return UnquantizedMoeBackend.TRITON, experts


def _workspace(slots: int, n: int, hidden: int) -> tuple[int]:
    """It counts elements of 16 bits. With too few, the layer would take its tokens in several turns."""
    return (min(_PARTIALS_BYTES + slots * 8 * (n + hidden // 2 + 128), _MOST_BYTES) // 2,)


@functools.cache
def _activation(name: str, config: Any) -> str | Activation:
    if name == "swigluoai":
        return "clamped_silu"
    if name == "swigluoai_uninterleave":
        return Activation(alpha=config.alpha, limit=config.clamp_limit, up_offset=config.beta)
    if name == "swiglustep":
        return Activation(limit=config.clamp_limit or 7, limit_after=True)
    if name == "situ":
        up_cap = config.activation_situ_linear_beta
        return Activation(gate_cap=config.activation_situ_beta, up_cap=up_cap if up_cap and up_cap > 0 else None)
    limit = config.clamp_limit if name == "silu" else None
    return Activation(name.removesuffix("_no_mul"), gated=not name.endswith("_no_mul"), limit=limit)
