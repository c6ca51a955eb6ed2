"""vLLM's own modular kernel runs Quilt, and agrees with vLLM's own reference experts and activations."""

import dataclasses
from unittest import mock

import pytest
import torch

pytest.importorskip("vllm", minversion="0.36", reason="vLLM is not installed; docs/servers.md says how to run this")

from vllm.config import VllmConfig, set_current_vllm_config
from vllm.model_executor.layers import activation as gates
from vllm.model_executor.layers.fused_moe import config as configs
from vllm.model_executor.layers.fused_moe import modular_kernel
from vllm.model_executor.layers.fused_moe.activation import MoEActivation
from vllm.model_executor.layers.fused_moe.experts.fused_batched_moe import NaiveBatchedExperts
from vllm.model_executor.layers.fused_moe.oracle.fp8 import select_fp8_moe_backend
from vllm.model_executor.layers.fused_moe.prepare_finalize import batched, no_dp_ep
from vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method import UnquantizedFusedMoEMethod
from vllm.model_executor.layers.quantization.utils import quant_utils
from vllm.platforms import current_platform
from vllm.v1.worker.workspace import init_workspace_manager

from quilt_gemm.integrations._servers import register_with_vllm
from quilt_gemm.integrations.vllm import BatchedQuiltExperts, QuiltExperts

EXPERTS, TOKENS, HIDDEN, WIDTH = 4, 9, 256, 128
GATES = {
    "silu": lambda: gates.SiluAndMulWithClamp(2.0),
    "gelu": lambda: gates.GeluAndMul(),
    "gelu_tanh": lambda: gates.GeluAndMul("tanh"),
    "swigluoai": lambda: gates.SwigluOAIAndMul(),
    "swigluoai_uninterleave": lambda: gates.SiluAndMulWithClamp(2.0, 1.3, 0.5),
    "swiglustep": lambda: gates.SwigluStepAndMul(2.0),
    "situ": lambda: gates.SituAndMul(3.0, 5.0),
}


@pytest.fixture(autouse=True)
def server(device, monkeypatch):
    monkeypatch.setattr(f"{NaiveBatchedExperts.__module__}._is_capturing_or_compiling", lambda: False)  # it asks a GPU
    torch.manual_seed(0)
    init_workspace_manager(torch.device(device))
    with set_current_vllm_config(config := VllmConfig(device_config={"device": device})):
        yield config


def layer_config(device, activation=MoEActivation.SILU, **more):
    parallel = configs.FusedMoEParallelConfig.make_no_parallel()
    sizes = EXPERTS, 2, HIDDEN, WIDTH, EXPERTS, EXPERTS
    with mock.patch.object(current_platform, "is_cpu", lambda: device == "cpu"):  # a GPU's wheel finds no platform
        return configs.FusedMoEConfig(
            *sizes, activation, device, configs.RoutingMethodType.TopK, parallel, torch.bfloat16, **more
        )


class Reference(NaiveBatchedExperts):
    """vLLM's activations are compiled, so this takes their forms in PyTorch. It widens the workspace for no gates."""

    def activation(self, activation, output, both):
        if activation.value == "relu2":
            gate, up = both.chunk(2, 1)
            output.copy_(gates.ReLUSquaredActivation().forward_native(gate) * up)
        elif not activation.is_gated:
            super().activation(activation, output.resize_(both.shape), both)
        else:
            plain = activation.value == "silu" and self.activation_config.clamp_limit is None
            output.copy_((gates.SiluAndMul() if plain else GATES[activation.value]()).forward_native(both))

    def workspace_shapes(self, tokens, n, *others):
        return super().workspace_shapes(tokens, 2 * n, *others)


def run(kind, config, quantization, x, *others, **more):
    if kind is QuiltExperts:
        halves = no_dp_ep.MoEPrepareAndFinalizeNoDPEPModular(), kind(config, quantization)
    else:
        halves = batched.BatchedPrepareAndFinalize(TOKENS, EXPERTS, 1, 0), kind(config, quantization, TOKENS, 1)
    more = {"expert_map": None, "apply_router_weight_on_input": False, "global_num_experts": EXPERTS} | more
    return (
        modular_kernel.FusedMoEKernel(*halves).apply(x.clone(), *others, activation=config.activation, **more).float()
    )


def tensors(device, sides=2, top_k=2):
    weights, ids = torch.randn(TOKENS, EXPERTS, device=device).softmax(1).topk(top_k)
    shapes = (TOKENS, HIDDEN), (EXPERTS, sides * WIDTH, HIDDEN), (EXPERTS, HIDDEN, WIDTH)
    x, w13, w2 = (torch.randn(shape, device=device).bfloat16() for shape in shapes)
    return x, w13 / 8, w2 / 8, weights, ids.int()


def close(result, expected, bound=0.02):
    return ((result - expected).norm(dim=1) <= bound * expected.norm(dim=1)).all()


@pytest.mark.parametrize("kind", [QuiltExperts, BatchedQuiltExperts])
@pytest.mark.parametrize("activation", MoEActivation)
def test_every_activation_in_both_layouts(device, kind, activation):
    numbers = {"swiglu_limit": 2.0, "swiglu_alpha": 1.3, "swiglu_beta": 0.5}
    config = layer_config(device, activation, **numbers, activation_situ_beta=3.0, activation_situ_linear_beta=5.0)
    inputs, plain = tensors(device, 1 + activation.is_gated), configs.FUSED_MOE_UNQUANTIZED_CONFIG
    assert kind._supports_activation(activation)
    assert close(run(kind, config, plain, *inputs), run(Reference, config, plain, *inputs))


@pytest.mark.parametrize("kind", [QuiltExperts, BatchedQuiltExperts])
def test_the_weight_may_be_on_the_input(device, kind):
    given = layer_config(device), configs.FUSED_MOE_UNQUANTIZED_CONFIG, *tensors(device, top_k=1)
    assert close(*(run(each, *given, apply_router_weight_on_input=True) for each in (kind, Reference)))


def test_two_ranks_of_expert_parallelism_add_up(device):
    given, (x, w13, w2, *routing) = (layer_config(device), configs.FUSED_MOE_UNQUANTIZED_CONFIG), tensors(device)
    maps = torch.tensor([[0, -1, 1, -1], [-1, 0, -1, 1]], dtype=torch.int32, device=device)
    parts = [
        run(QuiltExperts, *given, x, w13[rank::2], w2[rank::2], *routing, expert_map=maps[rank]) for rank in (0, 1)
    ]
    assert close(sum(parts), run(Reference, *given, x, w13, w2, *routing))


@pytest.mark.parametrize("kind", [QuiltExperts, BatchedQuiltExperts])
@pytest.mark.parametrize("scales", ["blocks", "channels", "static"])
def test_fp8_that_the_other_half_quantized(device, monkeypatch, kind, scales):
    def quantize(x, scale, _dtype=None, per_act_token_quant=False, block_shape=None, *_others, **_more):
        """This stands in for vLLM's compiled kernel, with its reference in PyTorch."""
        if scale is not None:
            return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn), scale
        return quant_utils.scaled_quantize(
            x.float(), quant_utils.GroupShape(1, 128 if block_shape else -1), torch.float8_e4m3fn
        )

    for module in (batched, no_dp_ep):
        monkeypatch.setattr(module, "moe_kernel_quantize_input", quantize)
    x, *weights, topk_weights, ids = tensors(device)
    rows, along = {"blocks": (128, 128), "channels": (1, 256), "static": (256, 256)}[scales]
    values = [(8 * each).to(torch.float8_e4m3fn) for each in weights]
    factors = [
        0.5 ** torch.randint(2, 5, (EXPERTS, 256 // rows, -(-w.shape[2] // along)), device=device) for w in values
    ]
    dense = [
        (w.float() * s.repeat_interleave(rows, 1).repeat_interleave(along, 2)[..., : w.shape[2]]).bfloat16()
        for w, s in zip(values, factors, strict=True)
    ]
    more = {
        "blocks": {"block_shape": [128, 128]},
        "channels": {"per_act_token_quant": True, "per_out_ch_quant": True},
        "static": {"a1_scale": torch.tensor(0.02, device=device), "a2_scale": torch.tensor(0.5, device=device)},
    }[scales]
    config, routing = layer_config(device), (topk_weights, ids)
    result = run(kind, config, configs.fp8_w8a8_moe_quant_config(*factors, **more), x, *values, *routing)
    assert close(result, run(Reference, config, configs.FUSED_MOE_UNQUANTIZED_CONFIG, x, *dense, *routing), 0.09)


def test_the_plugin_gives_quilt_only_to_those_who_name_it(device, server):
    for _ in range(2):
        register_with_vllm()
    assert not current_platform.get_moe_backends()
    server.kernel_config.moe_backend = "quilt"
    config = layer_config(device, moe_backend="quilt")
    keys = quant_utils.kFp8Static128BlockSym, quant_utils.kFp8Dynamic128Sym
    assert select_fp8_moe_backend(config, *keys)[1] is UnquantizedFusedMoEMethod(config).experts_cls is QuiltExperts
    with pytest.raises(ValueError, match="does not support LoRA"):
        UnquantizedFusedMoEMethod(dataclasses.replace(config, is_lora_enabled=True))
