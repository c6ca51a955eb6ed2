"""Parts of GPT-2, quantized and packed by each format's own library, give that library's own product."""

import importlib
import importlib.util
import sys
import types

import pytest
import torch

from quilt_gemm import from_awq, from_compressed_tensors, from_gptq, from_mxfp4, grouped_gemm

N, K = 96, 768


@pytest.fixture(scope="module")
def gpt2():
    """Two layers' weights as experts, and embeddings for rows."""
    hub = pytest.importorskip("huggingface_hub")
    try:
        path = hub.hf_hub_download("openai-community/gpt2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"GPT-2 cannot be downloaded here: {error}")
    with pytest.importorskip("safetensors").safe_open(path, "pt") as file:
        experts = [file.get_slice(f"h.{layer}.mlp.c_fc.weight")[:, :N].T.contiguous() for layer in (2, 7)]
        return experts, file.get_slice("wte.weight")[1000:3000]


def part_of(monkeypatch, package, module):
    """These packages no longer import whole beside a current `transformers`, but their packers do."""
    if not (spec := importlib.util.find_spec(package)):
        pytest.skip(f"{package} is not installed; `pip install --no-deps` is enough")
    for depth in range(module.count(".") + 1):
        parts = module.split(".")[:depth]
        shell = types.ModuleType(".".join([package, *parts]))
        shell.__path__, shell.__spec__ = ["/".join([*spec.submodule_search_locations[:1], *parts])], spec
        monkeypatch.setitem(sys.modules, shell.__name__, shell)
    return importlib.import_module(f"{package}.{module}")


def stacked(states, *names):
    return [torch.stack([state[name] for state in states]) if name in states[0] else None for name in names]


def assert_same_product(packed, dequantized, rows, device):
    """The libraries round each weight to its type, and Quilt does not."""
    weights = torch.stack(dequantized)
    assert torch.equal(packed.dequantize().to(weights.dtype), weights)
    a, ends = rows[:8].half(), torch.tensor([3, 8], dtype=torch.int32)
    result = grouped_gemm(a.to(device), packed.to(device), ends.to(device), out_dtype=torch.float32).cpu()
    for x, w, y in zip(a.double().tensor_split([3]), weights.double(), result.tensor_split([3]), strict=True):
        bound = (torch.finfo(weights.dtype).eps / 2 + 2**-16) * (x.abs() @ w.abs().T)
        assert ((y - x @ w.T).abs() <= bound).all()


def compressed(experts, dtype, compressor, **arguments):
    library = pytest.importorskip("compressed_tensors.quantization")
    compressor = getattr(importlib.import_module("compressed_tensors.compressors"), compressor)
    args = library.QuantizationArgs(num_bits=4, **arguments)
    scheme, states = library.QuantizationScheme(targets=["Linear"], weights=args), []
    for weight in experts:
        blocks = weight.to(dtype).unflatten(1, (-1, args.group_size or K))
        scale, zero_point = library.utils.calculate_qparams(blocks.amin(2), blocks.amax(2), args)
        state = {"weight": weight.to(dtype), "weight_scale": scale.to(dtype), "weight_zero_point": zero_point}
        states.append(compressor.compress(state, scheme))
    return states, [compressor.decompress(state, scheme)["weight"] for state in states]


@pytest.mark.parametrize(
    ("dtype", "arguments"),
    [
        (torch.float32, {"strategy": "group", "group_size": 128, "symmetric": False}),
        (torch.bfloat16, {"strategy": "group", "group_size": 32, "symmetric": True}),
        (torch.float16, {"strategy": "channel", "symmetric": False}),
    ],
)
def test_compressed_tensors(gpt2, device, dtype, arguments):
    states, weights = compressed(gpt2[0], dtype, "PackedQuantizationCompressor", **arguments)
    packed = from_compressed_tensors(*stacked(states, "weight_packed", "weight_scale", "weight_zero_point"))
    assert_same_product(packed, weights, gpt2[1], device)


def test_mxfp4_from_compressed_tensors(gpt2, device):
    arguments = {"type": "float", "strategy": "group", "group_size": 32, "scale_dtype": torch.uint8}
    states, weights = compressed(gpt2[0], torch.bfloat16, "MXFP4PackedCompressor", **arguments)
    assert_same_product(from_mxfp4(*stacked(states, "weight_packed", "weight_scale")), weights, gpt2[1], device)


def linear(weight):
    layer = torch.nn.Linear(K, N, bias=False)
    layer.weight = torch.nn.Parameter(weight.clone(), requires_grad=False)
    return layer


@pytest.mark.parametrize("act_order", [False, True])
def test_auto_gptq(gpt2, device, monkeypatch, act_order):
    gptq = part_of(monkeypatch, "auto_gptq", "quantization.gptq")
    packer = part_of(monkeypatch, "auto_gptq", "nn_modules.qlinear.qlinear_cuda")
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)  # it waits for a GPU that it need not have
    layers = []
    for weight, rows in zip(gpt2[0], gpt2[1].chunk(2), strict=True):
        solver = gptq.GPTQ(linear(weight))
        solver.quantizer.configure(4, perchannel=True, sym=False)
        solver.add_batch(rows, None)
        found = solver.fasterquant(group_size=128, actorder=act_order)
        layers.append(packer.QuantLinear(4, 128, K, N, False, weight_dtype=torch.float32))
        layers[-1].pack(solver.layer, *found)
    packed = from_gptq(
        *stacked([layer.state_dict() for layer in layers], "qweight", "qzeros", "scales", "g_idx"), version=1
    )
    assert (packed.order is not None) == act_order
    assert_same_product(packed, [layer(torch.eye(K)).T for layer in layers], gpt2[1], device)


def test_auto_awq(gpt2, device, monkeypatch):
    monkeypatch.setitem(sys.modules, "accelerate", types.ModuleType("accelerate"))  # imported, and not used here
    packer, states = part_of(monkeypatch, "awq", "modules.linear.gemm"), []
    for weight in gpt2[0]:
        low, high = weight.unflatten(1, (-1, 64)).aminmax(dim=2)
        scales = ((high - low) / 14).half().float()
        zeros = (-low / scales).ceil()
        states.append(packer.WQLinear_GEMM.from_linear(linear(weight), 4, 64, False, scales.T, zeros.T).state_dict())
    tensors = stacked(states, "qweight", "qzeros", "scales")
    weights = [packer.dequantize_gemm(*expert, 4, 64).T for expert in zip(*tensors, strict=True)]
    assert_same_product(from_awq(*tensors), weights, gpt2[1], device)
