"""What a server's kernel slot asks of the layer: its memory, its layouts and its quantized activations."""

import pytest
import torch
from test_fused_moe import Layer

from bench.problem import native_fp8


@pytest.mark.parametrize("tokens", [1, 40])
@pytest.mark.parametrize("form", ["tensor", "tokens", "blocks", "columns_first"])
def test_activations_may_be_fp8_already(device, form, tokens):
    layer = Layer(device, "blocks", shape=(3, 2, 256, 128), tokens=tokens)
    values = (4 * layer.args["x"]).to(native_fp8(device))
    scale = 0.5 ** torch.randint(1, 4, {"tensor": (), "tokens": (tokens,)}.get(form, (tokens, 2)), device=device)
    scale = scale.T.contiguous().T if form == "columns_first" else scale
    spread = scale.reshape(-1, 1) if scale.dim() < 2 else scale.repeat_interleave(128, 1)
    layer.args["x"] = (values.float() * spread).bfloat16()
    layer.bound *= 0.6  # one rounding fewer
    layer.check(layer.run(x=values, x_scale=scale))


def test_static_scales_saturate(device):
    layer, most = Layer(device, "channels", shape=(3, 2, 256, 128)), torch.finfo(native_fp8(device)).max
    ample = torch.tensor(32 / most, device=device)
    layer.check(layer.run(x_scale=ample, activation_scale=ample))
    clipped = layer.run(x_scale=ample / 64)
    assert layer.run(activation_scale=ample / 2**20).abs().max() < 1e-3
    layer.args["x"] = layer.args["x"].clamp(-0.5, 0.5)
    layer.check(clipped)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("kind", ["plain", "blocks"])
def test_the_batched_layout_uses_each_experts_first_rows(device, kind, compiled):
    layer, counts = Layer(device, kind, shape=(3, 1, 128, 128), tokens=15), torch.tensor([5, 0, 2], device=device)
    ids = torch.tensor([0] * 5 + [-1] * 5 + [2, 2, -1, -1, -1], device=device)[:, None]
    layer.args["topk_ids"] = ids
    batched = {"x": layer.args["x"].masked_fill(ids < 0, torch.nan).view(3, 5, 128), "topk_ids": None, "counts": counts}
    batched["topk_weights"] = layer.args["topk_weights"].view(3, 5)
    run = torch.compile(layer.run, fullgraph=True, backend="aot_eager") if compiled else layer.run
    layer.check((result := run(**batched)).flatten(0, 1))
    for out in (torch.full_like(result, 7), torch.full_like(result.repeat(1, 2, 1), 7)[:, :5]):
        assert run(**batched, out=out) is out
        assert torch.equal(out, result.masked_fill(ids.view(3, 5, 1) < 0, 7))


@pytest.mark.parametrize("tokens", [1, 20])
def test_shared_experts_are_further_choices(device, tokens):
    layer = Layer(device, shape=(5, 2, 128, 64), tokens=tokens, bias=True)
    ids, weights, gates = layer.args["topk_ids"], layer.args["topk_weights"], torch.rand(tokens, 2, device=device)
    every = torch.cat([ids.masked_fill(ids > 2, -1), torch.tensor([3, 4], device=device).expand(tokens, -1)], 1)
    for given, meant in ((gates, gates), (None, torch.ones_like(gates))):
        layer.args |= {"topk_ids": every, "topk_weights": torch.cat([weights, meant], 1)}
        layer.check(layer.run(topk_ids=ids, topk_weights=weights, shared_experts=2, shared_weights=given))


def test_the_callers_workspace_is_all_that_it_uses(device):
    layer = Layer(device, tokens=40)
    memory = torch.full((2**25,), torch.nan, device=device)
    layer.check(layer.run(workspace=memory[: 2**24]))
    assert not memory[: 2**24].isnan().all()
    assert memory[2**24 :].isnan().all()
    with pytest.raises(ValueError, match="too little for one token"):
        layer.run(workspace=memory[:16])
    with pytest.raises(ValueError, match="workspace overlaps out"):
        layer.run(workspace=memory, out=memory.view(torch.bfloat16)[: 40 * 128].view(40, 128))


@pytest.mark.parametrize("kind", ["plain", *["blocks"] * torch.cuda.is_available()])
@pytest.mark.parametrize("interleaved", [False, True])
def test_transposed_weights_are_read_where_they_lie(device, kind, interleaved):
    layer = Layer(device, kind, shape=(3, 2, 136, 256), tokens=40, interleaved=interleaved, bias=True)
    turned = {name: layer.args[name].mT.contiguous().mT for name in ("w13", "w2")}
    layer.check(layer.run(**turned))
    with torch.profiler.profile() as profile:
        layer.run(**turned)
    assert "aten::copy_" not in {event.name for event in profile.events()}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda t: {"x_scale": t.new_ones(())}, "x_scale goes with an activation_format"),
        (lambda t: {"shared_experts": 4}, "more than the 3 matrices"),
        (lambda t: {"shared_experts": 1, "shared_weights": t}, "shared_weights has shape"),
        (lambda t: {"counts": t.int()}, r"counts goes with an x of \[experts, capacity, H\]"),
        (lambda t: {"out_dtype": torch.float16}, "is for an 8-bit x"),
        (lambda t: {"workspace": t.T}, "workspace must be a contiguous tensor"),
    ],
)
def test_a_bad_argument_is_named(device, changes, message):
    layer = Layer(device)
    with pytest.raises(ValueError, match=message):
        layer.run(**changes(layer.args["topk_weights"]))
