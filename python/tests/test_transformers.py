import copy
import importlib
import inspect
import re
from pathlib import Path

import pytest
import torch
import transformers
from transformers.integrations.finegrained_fp8 import ALL_FP8_EXPERTS_FUNCTIONS, FP8Experts
from transformers.integrations.moe import use_experts_implementation

import quilt_gemm.integrations.transformers  # noqa: F401

HIDDEN, WIDTH, EXPERTS = 48, 24, 3
CLASSES = sorted(
    (f"transformers.models.{path.parent.name}.{path.stem}", name)
    for path in Path(transformers.__file__).parent.glob("models/*/modeling_*.py")
    for name in re.findall(r"^@use_experts_implementation.*\nclass (\w+)", path.read_text(), re.MULTILINE)
)
SIZES = {"vocab_size": 64, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
CONFIGS = {
    "qwen3_moe": transformers.Qwen3MoeConfig(moe_intermediate_size=96, num_experts=16, num_experts_per_tok=4, **SIZES),
    "gpt_oss": transformers.GptOssConfig(intermediate_size=72, num_local_experts=8, num_key_value_heads=2, **SIZES),
}


class AnyConfig:
    """It answers by the words of a name, because every model has its own names for these few numbers."""

    _experts_implementation = "eager"

    def __getattr__(self, name):
        answers = {
            "^__": AttributeError,
            "^(n|num|moe_num)_.*experts$": EXPERTS,
            "intermediate|ffn": WIDTH,
            "hidden_(size|dim)|latent": HIDDEN,
            "mlp_hidden_act": "relu2",
            "_act(ivation)?$": "silu",
            "limits": [2.5],
            "layer_idx": 0,
            "limit": 2.5,
            "alpha": 1.3,
            "gate_softcap": 3.0,
            "up_softcap": 5.0,
            "eps": 1e-5,
        }
        answer = next((answer for pattern, answer in answers.items() if re.search(pattern, name)), None)
        if answer is AttributeError:
            raise AttributeError(name)
        return answer


def routed(device, tokens=5, hidden=HIDDEN, experts=EXPERTS):
    weights, ids = torch.randn(tokens, experts, device=device).softmax(1).topk(2)
    return torch.randn(tokens, hidden, device=device).half().float(), ids, weights


def with_quilt(module, dtype, x, ids, weights):
    module = copy.deepcopy(module).to(dtype)
    module.config._experts_implementation = "quilt"
    return module(x.to(dtype), ids, weights)


def worst(result, expected):
    return ((result - expected).norm(dim=1) / expected.norm(dim=1)).max()


def make(kind, device, config=None):
    """Gates and ups come out about 3 in size, and so meet the limits."""
    torch.manual_seed(0)
    config = config or AnyConfig()
    more = {name: getattr(config, name) for name in list(inspect.signature(kind.__init__).parameters)[2:]}
    module = kind(config, **more).requires_grad_(False)
    for parameter in module.parameters():
        parameter.copy_((0.5 * torch.randn_like(parameter)).half())
    return module.to(device)


def test_the_walk_finds_the_classes():
    assert len(CLASSES) >= 40


@pytest.mark.parametrize(("source", "name"), CLASSES, ids=[name for _, name in CLASSES])
def test_every_experts_class_matches_its_own_forward_in_float32(device, source, name):
    module = make(getattr(importlib.import_module(source), name), device)
    inputs = routed(device)
    assert worst(with_quilt(module, torch.float16, *inputs), module(*inputs)) < 0.003


def test_an_activation_that_cannot_be_expressed_is_refused_by_name(device):
    module = make(transformers.models.mixtral.modeling_mixtral.MixtralExperts, device).half()
    module.config._experts_implementation = "quilt"
    x, ids, weights = routed(device)
    module(x.half(), ids, weights)
    module.act_fn = torch.nn.Hardswish()
    with pytest.raises(ValueError, match="MixtralExperts has an activation that"):
        module(x.half(), ids, weights)


def fp8_experts(device, width, **options):
    config = transformers.Qwen3MoeConfig(hidden_size=256, moe_intermediate_size=width, num_experts=EXPERTS)
    config._experts_implementation = "quilt"
    kind = use_experts_implementation(
        type("FP8Experts", (FP8Experts,), {}), experts_interface=ALL_FP8_EXPERTS_FUNCTIONS
    )
    module = kind(config, **options).requires_grad_(False)
    for name, parameter in module.named_parameters():
        parameter.copy_((torch.rand(parameter.shape) + 0.5) / 16 if "scale" in name else torch.randn(parameter.shape))
    return module.to(device)


@pytest.mark.skipif(torch.version.hip is not None, reason="transformers keeps OCP FP8, which gfx942 refuses")
@pytest.mark.parametrize("width", [128, 224])
def test_block_fp8_experts_match_their_dequantized_weights(device, width):
    torch.manual_seed(0)
    module = fp8_experts(device, width, block_size=(128, 128))
    x, ids, weights = routed(device, hidden=256)

    def dense(name):
        values, scales = getattr(module, name), getattr(module, f"{name}_scale_inv")
        spread = scales.repeat_interleave(128, 1).repeat_interleave(128, 2)
        return (values.float() * spread[:, : values.shape[1], : values.shape[2]])[ids]

    activated = module._apply_gate(torch.einsum("tcnk,tk->tcn", dense("gate_up_proj"), x))
    expected = torch.einsum("tcnk,tck,tc->tn", dense("down_proj"), activated, weights)
    assert worst(module(x.bfloat16(), ids, weights), expected) < 0.09


@pytest.mark.parametrize(
    ("options", "message"),
    [({"block_size": (64, 64)}, r"blocks of \[64, 64\]"), ({"activation_scheme": "static"}, "static scales")],
)
def test_other_fp8_experts_are_refused_by_name(device, options, message):
    x, ids, weights = routed(device, hidden=256)
    with pytest.raises(ValueError, match=f"FP8Experts has {message}"):
        fp8_experts(device, 128, **options)(x.bfloat16(), ids, weights)


def test_a_module_compiles_and_once_it_has_run_into_one_graph(device):
    module = make(transformers.models.gpt_oss.modeling_gpt_oss.GptOssExperts, device).half()
    module.config = transformers.GptOssConfig(experts_implementation="quilt")
    x, ids, weights = routed(device)
    cold = torch.compile(module, backend="aot_eager")(x.half(), ids, weights)
    assert torch.equal(cold, module(x.half(), ids, weights))
    torch.compiler.reset()
    assert torch.equal(cold, torch.compile(module, fullgraph=True, backend="aot_eager")(x.half(), ids, weights))


@pytest.mark.parametrize("model", CONFIGS)
def test_a_model_that_has_run_saves_and_loads_all_its_weights(device, model, tmp_path):
    whole = transformers.AutoModelForCausalLM.from_config(
        CONFIGS[model], experts_implementation="quilt", dtype=torch.bfloat16
    )
    expected = copy.deepcopy(whole.state_dict())
    whole.to(device)
    with torch.inference_mode():
        whole.generate(torch.ones(1, 2, dtype=torch.long, device=device), max_new_tokens=2)
    assert not any(parameter.is_inference() for parameter in whole.parameters())
    whole.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.bfloat16).state_dict()
    assert loaded.keys() == expected.keys()
    assert all(torch.equal(loaded[name], tensor) for name, tensor in expected.items())
