"""SGLang's own quantization methods and runner reach Quilt, which agrees with SGLang's own reference."""

import dataclasses
import types

import pytest
import torch

pytest.importorskip("sglang", reason="SGLang is not installed; docs/servers.md says how to run this")

from sglang.srt.layers.moe import fused_moe_native, utils
from sglang.srt.layers.moe.moe_runner import MoeRunnerConfig
from sglang.srt.layers.moe.moe_runner.triton import TritonMoeQuantInfo
from sglang.srt.layers.moe.token_dispatcher.standard import StandardDispatchOutput
from sglang.srt.layers.moe.topk import StandardTopKOutput
from sglang.srt.layers.quantization.fp8 import Fp8Config, Fp8MoEMethod
from sglang.srt.layers.quantization.unquant import UnquantizedFusedMoEMethod
from sglang.srt.plugins.hook_registry import HookRegistry

from quilt_gemm.integrations._servers import register_with_sglang
from quilt_gemm.integrations.sglang import QuiltRunnerCore

EXPERTS, TOKENS, HIDDEN, WIDTH = 4, 9, 256, 128


@pytest.fixture(scope="module", autouse=True)
def plugin():
    register_with_sglang()
    HookRegistry.apply_hooks()


@pytest.fixture(autouse=True)
def backend(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(utils.get_flags().moe, "runner_backend", utils.resolve_moe_runner_backend("quilt"))


def make(device, method, **options):
    layer, config = torch.nn.Module(), MoeRunnerConfig(num_experts=EXPERTS, num_local_experts=EXPERTS, **options)
    layer.num_experts, layer.moe_runner_config = EXPERTS, config
    layer.w13_weight = torch.randn(EXPERTS, 2 * WIDTH, HIDDEN, device=device).bfloat16() / 8
    layer.w2_weight = torch.randn(EXPERTS, HIDDEN, WIDTH, device=device).bfloat16() / 8
    method.create_moe_runner(layer, config)
    routing = StandardTopKOutput(*torch.randn(TOKENS, EXPERTS, device=device).softmax(1).topk(2), None)
    return layer, StandardDispatchOutput(torch.randn(TOKENS, HIDDEN, device=device).bfloat16(), None, routing)


def close(result, expected, bound=0.02):
    return ((result - expected).norm(dim=1) <= bound * expected.norm(dim=1)).all()


@pytest.mark.parametrize("options", [{}, {"activation": "gelu"}, {"activation": "situ", "gemm1_alpha": 3.0}])
def test_the_unquantized_method_agrees_with_the_reference(device, options):
    layer, inputs = make(device, method := UnquantizedFusedMoEMethod(), routed_scaling_factor=2.0, **options)
    assert isinstance(method.runner.runner_core, QuiltRunnerCore)
    expected = 2 * fused_moe_native.fused_moe_forward_native(layer, inputs).hidden_states
    assert close(method.forward_cuda(layer, inputs).hidden_states, expected)


def test_gpt_osss_gate_and_biases(device):
    layer, inputs = make(device, method := UnquantizedFusedMoEMethod(), gemm1_alpha=1.702, gemm1_clamp_limit=2.0)
    layer.w13_weight_bias, layer.w2_weight_bias = torch.randn(2, EXPERTS, HIDDEN, device=device)
    with torch.compiler.set_stance("force_eager"):
        given = inputs.hidden_states, inputs.topk_output, layer.moe_runner_config
        expected = fused_moe_native.moe_forward_native(layer, *given)
    assert close(method.forward_cuda(layer, inputs).hidden_states, expected)


def test_choices_of_other_ranks_are_left_out(device):
    layer, inputs = make(device, method := UnquantizedFusedMoEMethod(), inplace=False)
    routing, parts = inputs.topk_output, []
    for rank in (0, 1):
        local = routing._replace(topk_ids=torch.where(routing.topk_ids % 2 == rank, routing.topk_ids // 2, -1))
        weights = TritonMoeQuantInfo(layer.w13_weight[rank::2], layer.w2_weight[rank::2])
        parts.append(method.runner.run(inputs._replace(topk_output=local), weights).hidden_states)
    assert close(sum(parts), fused_moe_native.fused_moe_forward_native(layer, inputs).hidden_states)


def test_the_fp8_method_agrees_with_the_reference(device):
    layer, inputs = make(device, method := Fp8MoEMethod(Fp8Config(True, "dynamic", weight_block_size=[128, 128])))
    dense = types.SimpleNamespace(moe_runner_config=layer.moe_runner_config)
    for name in ("w13", "w2"):
        values = (8 * getattr(layer, f"{name}_weight")).to(torch.float8_e4m3fn)
        scales = 0.5 ** torch.randint(2, 5, (EXPERTS, 2, values.shape[2] // 128), device=device)
        vars(layer).update({f"{name}_weight": values, f"{name}_weight_scale_inv": scales, f"{name}_input_scale": None})
        setattr(
            dense,
            f"{name}_weight",
            (values.float() * scales.repeat_interleave(128, 1).repeat_interleave(128, 2)).bfloat16(),
        )
    expected = fused_moe_native.fused_moe_forward_native(dense, inputs).hidden_states
    assert close(method.apply(layer, inputs).hidden_states, expected, 0.09)


def test_what_it_cannot_run_is_refused_by_name(device):
    layer, inputs = make(device, method := UnquantizedFusedMoEMethod())
    weights = TritonMoeQuantInfo(layer.w13_weight, layer.w2_weight)
    with pytest.raises(ValueError, match=r"does not take blocks of \[1, 32\]"):
        method.runner.run(inputs, dataclasses.replace(weights, block_shape=[1, 32]))


def test_another_backend_is_left_alone(device, monkeypatch):
    monkeypatch.setattr(utils.get_flags().moe, "runner_backend", utils.MoeRunnerBackend.TRITON)
    make(device, method := UnquantizedFusedMoEMethod())
    assert not isinstance(method.runner.runner_core, QuiltRunnerCore)
