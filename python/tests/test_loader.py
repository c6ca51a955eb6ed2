"""Checkpoint reads folders whose tensors and configuration each format's own library wrote."""

import json

import pytest
import safetensors.torch
import torch
import transformers
from test_fused_moe import BOUNDS, FP8_BOUND

from quilt_gemm import Activation, Checkpoint, from_awq, from_mxfp4, fused_moe

HIDDEN, WIDTH, EXPERTS, LAYER = 256, 128, 2, "model.layers.0.mlp.experts"
SHAPES = {"gate_proj": (WIDTH, HIDDEN), "up_proj": (WIDTH, HIDDEN), "down_proj": (HIDDEN, WIDTH)}


def routed(device, hidden=HIDDEN, experts=EXPERTS):
    weights, ids = torch.randn(5, experts, device=device).softmax(1).topk(2)
    return {"x": torch.randn(5, hidden, device=device).bfloat16(), "topk_weights": weights, "topk_ids": ids}


def save(folder, tensors, **config):
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"hidden_act": "silu"} | config), encoding="utf-8-sig")
    return folder


def plain():
    return {
        f"{LAYER}.{e}.{name}.weight": torch.randn(shape).bfloat16() for e in range(2) for name, shape in SHAPES.items()
    }


def dense_of(arguments, name):
    weights, scale = arguments[name], arguments[f"{name}_scale"]
    if scale is None:
        return weights.dequantize()
    scale = (2 ** (scale.float() - 127) if scale.dtype == torch.uint8 else scale).reshape(EXPERTS, scale.shape[1], -1)
    for axis in (1, 2):
        scale = scale.repeat_interleave(weights.shape[axis] // scale.shape[axis], axis)
    return weights.float() * scale


def write_compressed(folder, preset):
    """Return the library's own dequantized weights."""
    library = pytest.importorskip("compressed_tensors")
    from compressed_tensors import quantization

    torch.manual_seed(0)
    model = torch.nn.ModuleDict()
    for expert in range(EXPERTS):
        model[str(expert)] = torch.nn.ModuleDict(
            {name: torch.nn.Linear(k, n, bias=False, dtype=torch.bfloat16) for name, (n, k) in SHAPES.items()}
        )
    config = quantization.QuantizationConfig(config_groups={preset: ["Linear"]})
    quantization.apply_quantization_config(model, config)
    for linear in (module for module in model.modules() if isinstance(module, torch.nn.Linear)):
        args, (n, k) = linear.quantization_scheme.weights, linear.weight.shape
        rows, along = args.block_structure or (n if args.strategy == "tensor" else 1, args.group_size or k)
        blocks, more = linear.weight.data.view(n // rows, rows, k // along, along), {}
        if hasattr(linear, "weight_global_scale"):
            more["global_scale"] = quantization.utils.generate_gparam(blocks.min(), blocks.max())
            linear.weight_global_scale.data.copy_(more["global_scale"])
        found = quantization.utils.calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), args, **more)
        for name, value in zip(("weight_scale", "weight_zero_point"), found, strict=True):
            if hasattr(linear, name):
                getattr(linear, name).data.copy_(value.view_as(getattr(linear, name)))
    compressor = library.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    save(folder, {f"{LAYER}.{name}": tensor.contiguous() for name, tensor in model.state_dict().items()})
    (folder / "config.json").write_text('{"hidden_act": "silu"}')
    compressor.update_config(str(folder))
    compressor.decompress_model(model)
    return {name: torch.stack([expert[name].weight.data for expert in model.values()]) for name in SHAPES}


RUN = ("NVFP4", "W8A8", "MXFP8", "FP8_BLOCK", "FP8_DYNAMIC", "MXFP4A16")  # other tests compile their kernels


@pytest.mark.parametrize("preset", [*RUN, "W4A16", "W4A16_ASYM", "W4AFP8", "W8A16", "FP8"])
def test_compressed_tensors(device, tmp_path, preset):
    wanted = {name: weights.to(device) for name, weights in write_compressed(tmp_path, preset).items()}
    arguments = Checkpoint(tmp_path).load(LAYER, device)
    for name, weights in (("w13", torch.cat([wanted["gate_proj"], wanted["up_proj"]], 1)), ("w2", wanted["down_proj"])):
        # The library rounds each weight to bf16, and for NVFP4 each scale before that.
        assert ((dense_of(arguments, name) - weights).abs() <= 2**-7 * weights.abs()).all()
    if preset in RUN:
        inputs = routed(device)
        gate, up, down = (weights[inputs["topk_ids"]].float() for weights in wanted.values())
        activated = Activation()(*(torch.einsum("tcnk,tk->tcn", side, inputs["x"].float()) for side in (gate, up)))
        expected = torch.einsum("tcnk,tck,tc->tn", down, activated, inputs["topk_weights"])
        bound = FP8_BOUND if preset.startswith(("FP8", "W8A8")) else BOUNDS[torch.bfloat16]
        assert (fused_moe(**inputs, **arguments) - expected).norm() < bound * expected.norm()


SIZES = {"vocab_size": 8, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}


@pytest.mark.parametrize("kind", ["Mixtral", "Qwen3Moe", "GptOss", "GraniteMoe"])
def test_what_transformers_saved_gives_its_own_result(device, tmp_path, kind):
    torch.manual_seed(0)
    sizes = {"intermediate_size": 32, "moe_intermediate_size": 32, "num_local_experts": 4, "num_experts_per_tok": 2}
    config = getattr(transformers, f"{kind}Config")(**SIZES, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16, experts_implementation="eager")
    (module,) = (module for name, module in model.named_modules() if name.endswith(".experts"))
    for parameter in module.requires_grad_(False).parameters():
        parameter.normal_(std=0.5)
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    checkpoint, inputs = Checkpoint(tmp_path), routed(device, 64, 4)
    (layer,) = checkpoint.layers
    expected = module.to(device).float()(inputs["x"].float(), inputs["topk_ids"], inputs["topk_weights"])
    parts = [
        fused_moe(
            **inputs, **checkpoint.load(layer, device, experts=experts), expert_map=torch.tensor(places, device=device)
        )
        for experts, places in (([3, 0], [1, -1, -1, 0]), ([1, 2], [-1, 0, 1, -1]))
    ]
    assert (sum(parts) - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize(("layout", "zero_point"), [("gptq", 4), ("gptq_v2", 3)])
def test_gptqs_version_and_group_size_come_from_the_configuration(tmp_path, layout, zero_point):
    tensors = {}
    for name, (n, k) in {"gate_proj": (192, 192), "up_proj": (192, 192), "down_proj": (192, 192)}.items():
        parts = {"qweight": torch.zeros(k // 8, n).int(), "qzeros": torch.full((2, n // 8), 0x33333333).int()}
        parts["scales"] = torch.tensor([[1.0], [2.0]]).repeat(1, n).half()
        tensors |= {f"{LAYER}.0.{name}.{part}": tensor for part, tensor in parts.items()}
    save(tmp_path, tensors)
    (tmp_path / "quantize_config.json").write_text(
        json.dumps({"bits": 4, "group_size": 96, "checkpoint_format": layout})
    )
    weights = Checkpoint(tmp_path).load(LAYER)["w13"].dequantize()
    assert weights.shape == (1, 384, 192)
    assert weights[0, -1, 95:97].tolist() == [-zero_point, -2 * zero_point]


def test_awqs_gates_and_ups_are_joined_along_their_columns(tmp_path):
    def words(*shape):
        return torch.randint(-(2**31), 2**31, shape).int()

    matrices = {
        name: {"qweight": words(k, n // 8), "qzeros": words(k // 64, n // 8), "scales": torch.rand(k // 64, n).half()}
        for name, (n, k) in SHAPES.items()
    }
    tensors = {f"{LAYER}.0.{name}.{part}": each for name, parts in matrices.items() for part, each in parts.items()}
    save(tmp_path, tensors, quantization_config={"quant_method": "awq", "group_size": 64, "version": "GEMM"})
    wanted = torch.cat([from_awq(**matrices[name]).dequantize() for name in ("gate_proj", "up_proj")], 1)
    assert torch.equal(Checkpoint(tmp_path).load(LAYER)["w13"].dequantize(), wanted)


def test_gpt_osss_mxfp4_comes_with_its_layout_and_its_gate(tmp_path):
    tensors = {}
    for name, (n, k) in {"gate_up_proj": (2 * WIDTH, HIDDEN), "down_proj": (HIDDEN, WIDTH)}.items():
        parts = {"blocks": torch.randint(256, (2, n, k // 32, 16)).byte(), "bias": torch.randn(2, n).bfloat16()}
        parts["scales"] = torch.randint(120, 130, (2, n, k // 32)).byte()
        tensors |= {f"{LAYER}.{name}_{part}": tensor for part, tensor in parts.items()}
    save(tmp_path, tensors, model_type="gpt_oss", swiglu_limit=5, quantization_config={"quant_method": "mxfp4"})
    arguments = Checkpoint(tmp_path).load(LAYER, experts=[1])
    assert torch.equal(arguments["w2"].dequantize(), from_mxfp4(parts["blocks"][1], parts["scales"][1]).dequantize())
    assert torch.equal(arguments["w2_bias"], parts["bias"][1:])
    assert (arguments["interleaved"], arguments["activation"]) == (True, Activation(alpha=1.702, limit=5, up_offset=1))


def test_deepseeks_fp8_has_separate_blocks_and_no_shared_experts(tmp_path):
    tensors = {name: tensor.to(torch.float8_e4m3fn) for name, tensor in plain().items()}
    tensors |= {f"{name}_scale_inv": torch.rand(len(t) // 128, t.shape[1] // 128) for name, t in tensors.items()}
    for other in ("shared_experts.up_proj", "shared_mlp.input_linear", "attention.experts.input_linear"):
        tensors[f"model.layers.0.{other}.weight"] = torch.ones(2, 2)
    settings = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    checkpoint = Checkpoint(save(tmp_path, tensors, quantization_config=settings))
    assert checkpoint.layers == [LAYER]
    arguments = checkpoint.load(LAYER)
    assert torch.equal(arguments["w13_scale"][1, 1:], tensors[f"{LAYER}.1.up_proj.weight_scale_inv"])
    assert (arguments["w13_blocks"], arguments["activation_format"]) == ("separate", "fp8")


def test_llama_4s_routing_weighs_the_inputs(device, tmp_path):
    torch.manual_seed(0)
    sizes = {"intermediate_size": 32, "intermediate_size_mlp": 32, "num_local_experts": 4, "num_experts_per_tok": 2}
    model = transformers.Llama4ForCausalLM(transformers.Llama4TextConfig(**SIZES, **sizes)).bfloat16()
    block = model.model.layers[0].feed_forward.requires_grad_(False)
    for parameter in block.experts.parameters():
        parameter.normal_(std=0.5)
    model.save_pretrained(tmp_path)
    checkpoint, x = Checkpoint(tmp_path), routed(device, 64)["x"]
    block = block.to(device).float()
    expected = block(x.float())[0] - block.shared_expert(x.float())
    result = fused_moe(
        x,
        **dict(zip(("topk_weights", "topk_ids"), block.router(x.float())[0].topk(2), strict=True)),
        **checkpoint.load(checkpoint.layers[0], device),
    )
    assert (result - expected).norm() < 0.02 * expected.norm()


@pytest.mark.parametrize("other", ["post_expert_norm.weight", "1.norm.weight", "0.up_proj.lora_A.weight"])
def test_the_experts_other_tensors_are_left_only_on_request(tmp_path, other):
    checkpoint = Checkpoint(save(tmp_path, plain() | {f"{LAYER}.{other}": torch.ones(HIDDEN)}))
    with pytest.raises(ValueError, match=f"{other}, .* ignore_others"):
        checkpoint.load(LAYER)
    assert checkpoint.load(LAYER, ignore_others=True)["w2"].shape == (EXPERTS, HIDDEN, WIDTH)


@pytest.mark.parametrize(
    ("part", "value", "matters"),
    [
        ("weight_g_idx", 1, True),
        ("pre_quant_scale", 2, True),
        ("weight_zero_point", 1, True),
        ("weight_zero_point", 0, False),
        ("input_scale", 2, False),
    ],
)
def test_no_part_that_changes_a_matrix_is_passed_over(tmp_path, part, value, matters):
    tensors = {name: tensor.to(torch.int8) for name, tensor in plain().items()}
    tensors |= {f"{name}_scale": torch.rand(len(t), t.shape[1] // 128) for name, t in tensors.items()}
    tensors |= {f"{LAYER}.{expert}.up_proj.{part}": torch.full((HIDDEN,), value) for expert in range(EXPERTS)}
    group = {"targets": ["Linear"], "weights": {"type": "int", "num_bits": 8, "group_size": 128}}
    settings = {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}
    checkpoint = Checkpoint(save(tmp_path, tensors, quantization_config=settings))
    if matters:
        with pytest.raises(ValueError, match=f"w13 has {part}"):
            checkpoint.load(LAYER, ignore_others=True)
    else:
        assert torch.equal(checkpoint.load(LAYER)["w13"][1, WIDTH:], tensors[f"{LAYER}.1.up_proj.weight"])


@pytest.mark.parametrize("kind", ["ergo", "nemotron_h"])
def test_square_matrices_with_no_gates_lie_as_their_model_has_them(tmp_path, kind):
    up, down = torch.randn(2, EXPERTS, 8, 8).bfloat16().unbind()
    save(tmp_path, {f"{LAYER}.up_proj": up.clone(), f"{LAYER}.down_proj": down.clone()}, model_type=kind)
    assert torch.equal(Checkpoint(tmp_path).load(LAYER)["w2"], down.mT if kind == "ergo" else down)


def test_an_activation_that_is_the_models_own_is_asked_for(tmp_path):
    checkpoint = Checkpoint(save(tmp_path, plain(), swiglu_limit=10))
    with pytest.raises(ValueError, match=r"has swiglu_limit, .* give activation"):
        checkpoint.load(LAYER)
    assert checkpoint.load(LAYER, activation=Activation(limit=10))["activation"].limit == 10


@pytest.mark.parametrize(
    ("change", "config", "message"),
    [
        (lambda tensors: tensors.clear(), {}, "no safetensors with experts"),
        (lambda tensors: tensors.pop(f"{LAYER}.1.up_proj.weight"), {}, "no weight for the up matrix of expert 1"),
        (
            lambda tensors: tensors.update({f"{n}_scale": t[0].clone() for n, t in tensors.items()}),
            {},
            "is quantized, but",
        ),
        (
            lambda tensors: tensors.update({f"{n}_scale": t[0].clone() for n, t in tensors.items()}),
            {"quantization_config": {"quant_method": "gptq", "bits": 3}},
            "no kernels for this quantization_config",
        ),
    ],
)
def test_what_is_wrong_with_a_folder_is_named(tmp_path, change, config, message):
    change(tensors := plain())
    with pytest.raises(ValueError, match=message):
        Checkpoint(save(tmp_path, tensors, **config)).load(LAYER)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_file_that_was_cut_short_is_named(tmp_path, name):
    path = save(tmp_path, plain()) / name
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        Checkpoint(tmp_path)


def test_an_index_with_no_map_is_named(tmp_path):
    (save(tmp_path, plain()) / "model.safetensors.index.json").write_text("{}")
    with pytest.raises(ValueError, match=r"index\.json has no weight_map"):
        Checkpoint(tmp_path)


def test_a_choice_of_no_experts_is_named(tmp_path):
    with pytest.raises(ValueError, match="experts is empty"):
        Checkpoint(save(tmp_path, plain())).load(LAYER, experts=[])
