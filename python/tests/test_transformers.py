import copy
import runpy
from pathlib import Path

import pytest
import torch
import transformers

EXAMPLE = Path(__file__).resolve().parents[2] / "example/transformers_moe.py"
QuiltExperts = runpy.run_path(str(EXAMPLE))["QuiltExperts"]
SIZES = {
    "vocab_size": 64,
    "hidden_size": 192,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
CONFIGS = {
    "mixtral": transformers.MixtralConfig(intermediate_size=160, num_local_experts=4, **SIZES),
    "qwen3_moe": transformers.Qwen3MoeConfig(moe_intermediate_size=96, num_experts=16, num_experts_per_tok=4, **SIZES),
    "gpt_oss": transformers.GptOssConfig(intermediate_size=72, num_local_experts=8, **SIZES),
}


@pytest.mark.parametrize(("dtype", "bound"), [(torch.bfloat16, 0.016), (torch.float16, 0.002)])
@pytest.mark.parametrize("model", CONFIGS)
def test_the_layer_matches_the_block_in_float32(device, model, dtype, bound):
    """The bound is on the relative error of the worst token. Both blocks route in float32, and so alike."""
    torch.manual_seed(0)
    block = transformers.AutoModel.from_config(CONFIGS[model], experts_implementation="eager").layers[0].mlp
    block.requires_grad_(False)
    for parameter in block.parameters():
        parameter.copy_((0.25 * torch.randn_like(parameter)).to(dtype))  # large enough for gpt-oss's clamps
    block.to(device)
    x = torch.randn(2, 11, 192, device=device).to(dtype).float()

    def run():
        result = block(x)
        return result[0] if model == "gpt_oss" else result

    expected = run()
    block.experts = QuiltExperts(copy.deepcopy(block.experts).to(dtype))
    block.experts.register_forward_pre_hook(lambda _, args: (args[0].to(dtype), *args[1:]))
    assert ((run() - expected).norm(dim=2) / expected.norm(dim=2)).max() < bound


@pytest.mark.parametrize("model", CONFIGS)
def test_a_model_with_the_layer_saves_and_loads_all_its_weights(model, tmp_path):
    whole = transformers.AutoModelForCausalLM.from_config(CONFIGS[model])
    expected = copy.deepcopy(whole.state_dict())
    whole.model.layers[0].mlp.experts = QuiltExperts(whole.model.layers[0].mlp.experts)
    whole.double().save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32).state_dict()
    assert loaded.keys() == expected.keys()
    assert all(torch.equal(loaded[name], tensor) for name, tensor in expected.items())


def test_experts_that_the_adapter_does_not_know_are_refused():
    config = transformers.MixtralConfig(intermediate_size=16, num_local_experts=2, hidden_act="relu", **SIZES)
    with pytest.raises(ValueError, match="MixtralExperts is not one of"):
        QuiltExperts(transformers.AutoModel.from_config(config).layers[0].mlp.experts)
