"""The gradients of fused_moe match float64 autograd."""

import pytest
import torch
from test_fused_moe import GATES, RELU2, Layer
from test_training import gradients, same
from torch.utils.checkpoint import checkpoint

from quilt_gemm import _layer_operators, fused_moe

LEARNED = ("x", "w13", "w2", "topk_weights", "w13_bias", "w2_bias")


def reference(args):
    x, ids, weights = args["x"], args["topk_ids"], args["topk_weights"]
    if shared := args.get("shared_experts"):
        ids = torch.cat([ids, torch.arange(len(args["w2"]), device=x.device)[-shared:].expand(len(x), -1)], 1)
        weights = torch.cat([weights, args["shared_weights"]], 1)
    here, weights = (ids >= 0)[..., None], weights[..., None]
    bias13, bias2 = (args[name][ids] if name in args else 0 for name in ("w13_bias", "w2_bias"))
    before, after = (weights, 1) if args.get("weigh_inputs") else (1, weights)
    both = before * torch.einsum("tcnk,tk->tcn", args["w13"][ids], x) + bias13
    activation = args.get("activation", "silu")
    sides = both.chunk(1 + getattr(activation, "gated", True), 2)
    activated = GATES[activation](*((both[..., ::2], both[..., 1::2]) if args.get("interleaved") else sides))
    result = (torch.einsum("tcnk,tck->tcn", args["w2"][ids], activated) + bias2) * after * here
    return result.sum(1) if args.get("summed", True) else result


def both_ways(args, run=None, names=LEARNED, dense=None):
    names = [name for name in names if name in args]
    wide = {
        name: value.double() if name in (*LEARNED, "shared_weights") else value
        for name, value in (args | (dense or {})).items()
    }
    gradient = torch.randn_like(reference(wide)).sign()
    wanted = gradients(lambda *xs: reference(wide | dict(zip(names, xs, strict=True))), gradient, *map(wide.get, names))

    def layer(*tensors):
        return fused_moe(**args | dict(zip(names, tensors, strict=True)))

    return gradients((run or (lambda f: f))(layer), gradient, *map(args.get, names)), wanted


def check(args, bound=0.02, **more):
    for result, wanted in zip(*both_ways(args, **more), strict=True):
        assert (result - wanted).norm() <= bound * wanted.norm()


@pytest.mark.parametrize("activation", GATES, ids=str)
def test_every_activation_has_its_derivative(device, activation):
    """In float16 the pre-activations are float32, so they fall on the same side of every limit."""
    layer = Layer(device, dtype=torch.float16, shape=(3, 2, 40, 24), bias=True, activation=activation)
    check(layer.args | {name: layer.args[name].mT.contiguous().mT for name in ("w13", "w2")}, 0.003)


@pytest.mark.parametrize(
    ("shape", "tokens", "more"),
    [
        ((4, 2, 128, 64), 90, {}),
        ((3, 2, 64, 136), 40, {}),
        ((3, 2, 72, 136), 150, {"interleaved": True, "bias": True}),
        ((5, 3, 37, 21), 9, {"summed": False, "bias": True}),
        ((8, 2, 128, 128), 1, {"activation": RELU2}),
        ((8, 2, 128, 128), 1, {}),
        ((3, 2, 64, 32), 7, {"weigh_inputs": True, "bias": True}),
        ((3, 2, 64, 32), 300, {"max_workspace_bytes": 0}),
        *[((4, 2, 264, 200), 700, {"bias": True}), ((3, 2, 256, 384), 500, {"interleaved": True})]
        * torch.cuda.is_available(),
    ],
)
def test_all_gradients_match(device, shape, tokens, more):
    args = Layer(device, shape=shape, tokens=tokens, **more).args
    if "max_workspace_bytes" in more:
        args["max_workspace_bytes"] = next(2**shift for shift in range(16, 31) if runs(args, 2**shift))
    args["topk_ids"][1:2, 0] = -1
    check(args)


def runs(args, size):
    try:
        return fused_moe(**args | {"max_workspace_bytes": size}) is not None
    except ValueError:
        return False


def test_on_small_integers_they_are_exact_and_a_skipped_token_reaches_none(device):
    args = Layer(device, shape=(4, 2, 16, 8), tokens=9, bias=True, activation="relu2").args
    for name in LEARNED:
        args[name] = (torch.randn_like(args[name]) * 0.5).round().clamp(-1, 1)
    args["topk_ids"].masked_fill_(args["topk_ids"] == 2, -1)[3] = -1

    def poisoned(layer):
        return lambda x, *others: layer(
            x + torch.where(torch.arange(9, device=device)[:, None] == 3, torch.nan, 0).to(x.dtype), *others
        )

    results, wanted = both_ways(args, poisoned)
    assert same(results, [each.to(result.dtype) for each, result in zip(wanted, results, strict=True)])
    assert wanted[1].any()
    assert not results[1][2].any()


def test_shared_experts_have_gradients(device):
    args = Layer(device, shape=(4, 2, 64, 32)).args
    args |= {"topk_ids": args["topk_ids"] % 3, "shared_experts": 1, "shared_weights": torch.rand(7, 1, device=device)}
    check(args, names=(*LEARNED, "shared_weights"))


def test_the_batched_layout_has_gradients(device):
    args, counts = Layer(device, shape=(3, 1, 64, 32), tokens=12).args, torch.tensor([4, 0, 2], device=device)
    args["topk_ids"] = torch.tensor([0] * 4 + [-1] * 4 + [2, 2, -1, -1], device=device)[:, None]

    def batched(_):
        return lambda x, w13, w2, weights: fused_moe(
            x.view(3, 4, 64), w13, w2, weights.view(3, 4), None, counts=counts
        ).flatten(0, 1)

    check(args, run=batched)


def test_a_batch_with_no_capacity_gives_zeros_through_out(device):
    args, x = Layer(device, shape=(3, 1, 64, 32)).args, torch.empty(3, 0, 64, dtype=torch.bfloat16, device=device)
    w13, counts = args["w13"].requires_grad_(), torch.zeros(3, dtype=torch.int32, device=device)
    fused_moe(x, w13, args["w2"], None, None, counts=counts, out=torch.empty_like(x)).sum().backward()
    assert not w13.grad.any()


@pytest.mark.parametrize(
    ("kind", "width", "more"),
    [
        ("blocks", 128, {}),
        ("blocks", 160, {"w13_blocks": "separate", "shard_start": 0}),
        ("int4", 128, {}),
        ("mxfp4", 64, {}),
    ],
)
def test_gradients_go_through_frozen_quantized_weights(device, kind, width, more):
    layer = Layer(device, kind, shape=(3, 2, 128, width), **more)
    dense = {name: torch.stack([getattr(layer, name).dense(expert) for expert in range(3)]) for name in ("w13", "w2")}
    check(layer.args, layer.bound, names=("x", "topk_weights"), dense=dense)


@pytest.mark.parametrize("way", ["autocast", "checkpoint", "compile"])
def test_the_bits_are_the_same_under(device, way):
    args = Layer(device, bias=True).args
    run = {
        "autocast": lambda layer: torch.autocast(device, torch.bfloat16)(lambda *xs: layer(*(x.float() for x in xs))),
        "checkpoint": lambda layer: lambda *xs: checkpoint(layer, *xs, use_reentrant=False),
        "compile": lambda layer: torch.compile(layer, fullgraph=True, backend="aot_eager"),
    }[way]
    torch.manual_seed(1)
    plain = both_ways(args)[0]
    torch.manual_seed(1)
    assert same(both_ways(args, run)[0], plain)


def test_a_step_is_captured_in_a_graph(device):
    if device == "cpu":
        pytest.skip("graphs need a GPU")
    args, graph = Layer(device, tokens=200, bias=True).args, torch.cuda.CUDAGraph()

    def step():
        return gradients(
            lambda *xs: fused_moe(**args | dict(zip(LEARNED, xs, strict=True))), args["x"], *map(args.get, LEARNED)
        )

    step()
    with torch.cuda.graph(graph):
        captured = step()
    args["topk_ids"].copy_(args["topk_ids"].flip(0))
    graph.replay()
    assert same(captured, step())


def test_it_keeps_only_its_inputs_and_the_pre_activations(device):
    args, kept = Layer(device, tokens=50).args, []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor) or tensor, lambda tensor: tensor):
        fused_moe(**args | {"x": args["x"].requires_grad_()})
    given = {value.data_ptr() for value in args.values() if value is not None}
    assert [tuple(tensor.shape) for tensor in kept if tensor.data_ptr() not in given] == [(100, 128)]


def test_a_second_derivative_is_an_error(device):
    args = Layer(device).args
    x = args["x"].requires_grad_()
    first = torch.autograd.grad(fused_moe(**args).sum(), x, create_graph=True)[0]
    with pytest.raises(RuntimeError, match="fused_moe_backward"):
        (first.sum() + x.sum()).backward()


def test_the_operator_passes_opcheck(device, monkeypatch):
    args, calls = Layer(device, bias=True).args, []
    monkeypatch.setattr("quilt_gemm._layer_training.run_forward", lambda *given: calls.append(given) or [None])
    fused_moe(**args | {name: args[name].requires_grad_() for name in LEARNED})
    assert set(torch.library.opcheck(_layer_operators.run_forward, calls[0]).values()) == {"SUCCESS"}


@pytest.mark.parametrize("more", [{}, {"bias": True, "interleaved": True, "weigh_inputs": True}])
def test_the_fp8_recipe_is_as_close_as_its_roundings_allow(device, more):
    args = Layer(device, tokens=40, recipe="fp8_blocks", **more).args
    args["topk_ids"][1, 0] = -1
    check(args, 0.1)
