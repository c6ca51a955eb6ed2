import dataclasses
import functools

import numpy as np
import pytest
import torch
from torch.nn import functional

import quilt_gemm
from bench.problem import native_fp8
from quilt_gemm import Activation

GATES = {
    "silu": lambda gate, up: functional.silu(gate) * up,
    "gelu": lambda gate, up: functional.gelu(gate) * up,
    "gelu_tanh": lambda gate, up: functional.gelu(gate, approximate="tanh") * up,
    "clamped_silu": lambda gate, up: gate.clamp(max=7) * (1.702 * gate.clamp(max=7)).sigmoid() * (up.clamp(-7, 7) + 1),
    "relu2": lambda gate, up: gate.relu() ** 2 * up,
    Activation(limit=2): lambda gate, up: functional.silu(gate.clamp(max=2)) * up.clamp(-2, 2),
    Activation("gelu", limit=2, limit_after=True): lambda gate, up: functional.gelu(gate).clamp(max=2)
    * up.clamp(-2, 2),
    Activation(alpha=0.5, up_offset=-2): lambda gate, up: gate * (gate / 2).sigmoid() * (up - 2),
    Activation(gate_cap=3, up_cap=40): lambda gate, up: 3 * (gate / 3).tanh() * gate.sigmoid() * 40 * (up / 40).tanh(),
    Activation("relu2", gated=False): lambda gate: gate.relu() ** 2,
    Activation("gelu_tanh", gated=False, limit=0.5): lambda gate: functional.gelu(
        gate.clamp(max=0.5), approximate="tanh"
    ),
}
RELU2 = Activation("relu2", gated=False)
FP8_KINDS = ("blocks", "channels", "tensors")
KINDS = ("plain", *FP8_KINDS, "int4", "int4_by_32", "act_order", "mxfp4")
# The relative error of the worst token: three roundings to 16 bits, and with FP8 two more of the activations.
BOUNDS = {torch.bfloat16: 0.016, torch.float16: 0.002}
FP8_BOUND = 0.09


@dataclasses.dataclass
class Matrix:
    """Random weights that start at `first_row` or `first_k` of a larger matrix, whose blocks they keep."""

    given: object
    scale: object
    dense: object  # a function of the expert

    @staticmethod
    def make(kind, dtype, device, experts, n, k, *, parts=1, first_row=0, first_k=0):
        def rand(*shape):
            return (torch.rand(experts, *shape, device=device) + 0.5) / k**0.5

        def words(*shape):
            return torch.randint(-(2**31), 2**31, (experts, *shape), dtype=torch.int32, device=device)

        def normal(to):
            values = torch.empty(experts, n, k, dtype=to, device=device)
            for expert in values:
                expert.copy_(torch.randn(n, k, device=device) / (k**0.5 if kind == "plain" else 1))
            return values

        if kind == "plain":
            values = normal(dtype)
            return Matrix(values, None, lambda expert: values[expert].float())
        if kind in FP8_KINDS:
            values, rows, depth = normal(native_fp8(device)), torch.arange(n), torch.arange(k)
            if kind == "blocks":
                blocks = (first_row % 128 + rows % (n // parts)) // 128
                rows, depth = blocks + rows // (n // parts) * (blocks.max() + 1), (first_k % 128 + depth) // 128
            else:
                rows, depth = rows if kind == "channels" else rows // (n // parts), depth * 0
            scale = rand(int(rows.max()) + 1, int(depth.max()) + 1)
            given = scale if kind == "blocks" else scale.squeeze(1, 2)
            return Matrix(values, given, lambda expert: values[expert].float() * scale[expert][rows][:, depth])
        block = 128 if kind == "int4" else 32
        lead = 0 if kind == "act_order" else first_k % block
        blocks = -(-(lead + k) // block)
        if kind == "mxfp4":
            exponents = (rand(n, blocks).log2() + 125.5).to(torch.uint8)
            packed = quilt_gemm.from_mxfp4(words(n, blocks, 4).view(torch.uint8), exponents)
        else:
            order = torch.rand(experts, k, device=device).argsort(1).int() // block if kind == "act_order" else None
            qweight, qzeros = words((lead + k) // 8, n), words(blocks, n // 8)
            scales = (rand(blocks, n) / 6).half()
            packed = quilt_gemm.from_gptq(qweight, qzeros, scales, order, version=2, group_size=block)
        weights = packed.dequantize()[..., lead : lead + k]
        return Matrix(packed, None, lambda expert: weights[expert])


class Layer:
    def __init__(self, device, kind="plain", dtype=torch.bfloat16, shape=(3, 2, 128, 64), tokens=7, bias=False, **more):
        torch.manual_seed(0)
        experts, top_k, hidden, intermediate = shape
        start, paired = more.get("shard_start", 0), more.get("interleaved", False)
        make = functools.partial(Matrix.make, kind, dtype, device, experts)
        self.sides = 2 if getattr(more.get("activation"), "gated", True) else 1
        parts = 1 if paired or more.get("w13_blocks") == "joint" else self.sides
        self.w13 = make(self.sides * intermediate, hidden, parts=parts, first_row=2 * start if paired else start)
        self.w2 = make(hidden, intermediate, first_k=start)
        x = torch.randn(tokens, hidden, device=device).to(dtype)
        weights, ids = torch.randn(tokens, experts, device=device).softmax(1).topk(top_k)
        self.args = {"x": x, "w13": self.w13.given, "w2": self.w2.given, "topk_weights": weights, "topk_ids": ids}
        self.args |= {"w13_scale": self.w13.scale, "w2_scale": self.w2.scale} | more
        if bias:
            self.args["w13_bias"] = (4 * torch.randn(experts, self.sides * intermediate, device=device)).to(dtype)
        if bias and not start:
            self.args["w2_bias"] = torch.randn(experts, hidden, device=device).to(dtype)
        self.bound = FP8_BOUND if kind in FP8_KINDS else BOUNDS[dtype]

    def run(self, **changes):
        return quilt_gemm.fused_moe(**self.args | changes)

    def expected(self):
        args, x, ids = self.args, self.args["x"].float(), self.args["topk_ids"]
        out = torch.zeros_like(x)
        for expert in set(ids.flatten().tolist()) & set(range(args["w2"].shape[0])):
            tokens, choices = torch.where(ids == expert)
            bias13, bias2 = (args[name][expert] if name in args else 0 for name in ("w13_bias", "w2_bias"))
            weights = args["topk_weights"][tokens, choices, None]
            before, after = (weights, 1) if args.get("weigh_inputs") else (1, weights)
            both = before * x[tokens] @ self.w13.dense(expert).T + bias13
            sides = (both[:, ::2], both[:, 1::2]) if args.get("interleaved") else both.chunk(self.sides, 1)
            result = GATES[args.get("activation", "silu")](*sides) @ self.w2.dense(expert).T + bias2
            out.index_add_(0, tokens, result * after)
        return out

    def check(self, result=None):
        result, expected = self.run() if result is None else result, self.expected()
        assert result.dtype == self.args["x"].dtype
        errors = (result - expected).norm(dim=1) / expected.norm(dim=1).clamp(min=1e-30)
        assert errors.max() <= self.bound


# Each pair is a library to compile, so float16 takes only the kinds whose code differs for it.
PAIRS = [(kind, torch.float16 if kind in ("int4_by_32", "act_order") else torch.bfloat16) for kind in KINDS]
PAIRS += [("plain", torch.float16), ("blocks", torch.float16)]


@pytest.mark.parametrize(("kind", "dtype"), PAIRS)
def test_every_kind_of_weights_matches_the_reference(device, kind, dtype):
    Layer(device, kind, dtype, (3, 2, 160, 136), shard_start=0).check()


@pytest.mark.parametrize("kind", ["plain", "blocks", "int4", "mxfp4"])
def test_many_rows_take_the_larger_tiles(device, kind):
    Layer(device, kind, shape=(2, 2, 128, 128), tokens=150 if device == "cpu" else 3000).check()


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("plain", {}),
        ("plain", {"activation": RELU2}),
        ("blocks", {"w13_blocks": "joint", "shard_start": 0}),
        ("act_order", {"dtype": torch.float16}),
    ],
)
def test_the_routing_weight_may_go_on_the_input(device, kind, more):
    Layer(device, kind, bias=True, weigh_inputs=True, **more).check()


def test_results_may_be_left_unsummed_with_or_without_their_weights(device):
    layer = Layer(device, tokens=23, bias=True, batch_invariant=True)
    layer.args["topk_ids"][0, 1] = -1
    weighed, plain = layer.run(summed=False), layer.run(summed=False, topk_weights=None)
    assert plain.shape == (23, 2, 128)
    assert not plain[0, 1].any()
    layer.check(weighed.sum(1))
    layer.check((plain * layer.args["topk_weights"][..., None]).sum(1).bfloat16())
    assert torch.equal(layer.run(summed=False, topk_weights=None, max_workspace_bytes=29_000), plain)
    compiled = torch.compile(quilt_gemm.fused_moe, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(**layer.args, summed=False, out=torch.empty_like(plain)), weighed)


def test_out_may_have_any_strides_or_be_x_but_no_other_input(device):
    layer = Layer(device, tokens=23, batch_invariant=True)
    x, expected = layer.args["x"], layer.run()
    wide = x.new_full((23, 259), 5)
    for out in (torch.empty_like(x), wide[:, 3:131], x.new_empty(128, 23).T):
        assert layer.run(out=out) is out
        assert torch.equal(out, expected)
    assert (wide[:, :3] == 5).all()
    assert (wide[:, 131:] == 5).all()
    with pytest.raises(ValueError, match="out overlaps w13 in memory"):
        layer.run(out=layer.args["w13"][0, :23])
    with pytest.raises(ValueError, match="out overlaps x in memory"):
        layer.run(x=wide[:, :128], out=wide[:, 8:136])
    assert torch.equal(layer.run(out=x, max_workspace_bytes=29_000), expected)


def test_fp8_is_the_layer_with_activations_rounded_in_blocks(device):
    """The loose bound is all the format's own: with its roundings in the reference, little is left."""

    def rounded(values):
        blocks = values.unflatten(1, (-1, 128))
        scales = blocks.abs().amax(2, keepdim=True) / torch.finfo(native_fp8(device)).max
        return ((blocks * (1 / scales)).to(native_fp8(device)).float() * scales).flatten(1)

    layer = Layer(device, "blocks", torch.float16, (1, 1, 256, 256))
    gate, up = (rounded(layer.args["x"].float()) @ layer.w13.dense(0).T).chunk(2, 1)
    expected = rounded(functional.silu(gate) * up) @ layer.w2.dense(0).T
    assert (layer.run() - expected).norm() / expected.norm() < 0.01


def test_mxfp4_activations_are_rounded_in_blocks_of_32(device):
    def rounded(values):
        blocks = functional.pad(values, (0, -values.shape[1] % 32)).unflatten(1, (-1, 32))
        scales = (blocks.abs().amax(2, keepdim=True) / 6).log2().ceil().exp2()
        steps = ((blocks / scales).abs().log2().floor() - 1).clamp(min=-1).exp2() * scales
        return ((blocks / steps).round() * steps).flatten(1)[:, : values.shape[1]]

    layer = Layer(device, "mxfp4", shape=(1, 1, 160, 72), tokens=40, shard_start=0)
    gate, up = (rounded(layer.args["x"].float()) @ layer.w13.dense(0).T).bfloat16().float().chunk(2, 1)
    expected = rounded(functional.silu(gate) * up) @ layer.w2.dense(0).T
    assert (layer.run(activation_format="mxfp4") - expected).norm() / expected.norm() < 0.01
    with pytest.raises(ValueError, match=r"or mxfp4 weights, but w13 is torch\.bfloat16"):
        Layer(device).run(activation_format="mxfp8")
    with pytest.raises(ValueError, match=r"activation_format \('nvfp4'\) must be one of"):
        layer.run(activation_format="nvfp4")


def test_block_scales_in_e8m0_give_the_bits_that_floats_give(device):
    layer = Layer(device, "blocks", shape=(3, 2, 256, 128))
    scales = {name: layer.args[name].log2().round().exp2() for name in ("w13_scale", "w2_scale")}
    expected = layer.run(**scales).float()
    result = layer.run(**{name: scale.to(torch.float8_e8m0fnu) for name, scale in scales.items()})
    # On gfx950 the activations' scales become powers of two as well.
    assert (result - expected).norm() / expected.norm() <= (FP8_BOUND if device != "cpu" and torch.version.hip else 0)


# Experts, top-k, H, a shard of I, where it starts, and the weights that the model comes with.
AWKWARD = {
    "deepseek_v3": (256, 8, 7168, 2048, 0, "blocks"),
    "deepseek_v3_by_8": (256, 8, 7168, 256, 256, "blocks"),
    "deepseek_v3_by_32": (256, 8, 7168, 64, 64, "blocks"),
    "qwen3_235b_by_8": (128, 8, 4096, 192, 192, "blocks"),
    "qwen3_235b_by_8_int4": (128, 8, 4096, 192, 192, "int4"),
    "qwen3_30b_by_8": (128, 8, 2048, 96, 96, "blocks"),
    "qwen3_next": (512, 10, 2048, 512, 0, "plain"),
    "qwen3_next_by_8": (512, 10, 2048, 64, 192, "blocks"),
    "gpt_oss": (128, 4, 2880, 2880, 0, "mxfp4"),
    "gpt_oss_by_8": (128, 4, 2880, 360, 360, "mxfp4"),
    "gpt_oss_by_8_fp8": (128, 4, 2880, 360, 1080, "blocks"),
    "mixtral": (8, 2, 4096, 14336, 0, "channels"),
    "mixtral_by_8": (8, 2, 4096, 1792, 1792, "tensors"),
}


@pytest.mark.parametrize("model", AWKWARD)
def test_awkward_shapes(device, model):
    experts, top_k, hidden, intermediate, start, kind = AWKWARD[model]
    if device == "cpu":  # the simulator keeps each size's place within a block
        experts, top_k, hidden, intermediate = 3, 2, hidden % 128 + 128, min(intermediate, intermediate % 128 + 256)
    elif kind in ("int4", "mxfp4"):
        experts = 16  # the reference holds them all in float32
    more = {"bias": True, "activation": "clamped_silu", "interleaved": True} if "gpt_oss" in model else {}
    shape = (experts, top_k, hidden, intermediate)
    Layer(device, kind, shape=shape, tokens=1 if "next" in model else 9, shard_start=start, **more).check()


def test_one_token_among_five_hundred_experts(device):
    Layer(device, "blocks", shape=(512, 10, 32, 16), tokens=1).check()


def test_skipped_ids_add_nothing_and_a_token_routed_nowhere_gets_zeros(device):
    layer = Layer(device, shape=(2, 2, 128, 64), tokens=4, bias=True)
    layer.args["topk_ids"] = torch.tensor([[0, -1], [2, 1], [-1, 2], [2**32, -5]], device=device)
    layer.check()
    assert not layer.run()[2:].any()


def test_shares_of_the_experts_add_up_to_the_layer(device):
    layer, total = Layer(device, shape=(4, 3, 128, 64)), 0
    for mine, expert_map in (([3, 0], [1, -1, -1, 0]), ([1, 2], [-1, 0, 1, -1])):
        weights = {name: layer.args[name][mine] for name in ("w13", "w2")}
        total += layer.run(**weights, expert_map=torch.tensor(expert_map, device=device))
    layer.check(total)


def test_an_entry_of_the_map_that_int32_cannot_hold_is_skipped(device):
    layer = Layer(device)
    wrapping, skipping = (torch.tensor([entry, 1, 2], device=device) for entry in (2**32, -1))
    assert torch.equal(layer.run(expert_map=wrapping), layer.run(expert_map=skipping))


def one_expert(device, kind, x, gate, up, down):
    """An fp16 layer of H = I = 128 whose gate, up and down matrices each have one value."""

    def matrix(*values):
        full = torch.tensor(values, device=device).repeat_interleave(128)[None, :, None].float()
        if kind == "plain":
            return full.expand(1, -1, 128).half(), None
        if kind == "channels":
            return torch.ones(1, full.shape[1], 128, device=device).to(native_fp8(device)), full
        ones = torch.full((1, 16, full.shape[1]), 0x99999999, device=device).int()
        return quilt_gemm.from_gptq(ones, None, full.mT.half()), None

    (w13, w13_scale), (w2, w2_scale) = matrix(gate, up), matrix(down)
    tokens = torch.full((1, 128), x, dtype=torch.float16, device=device)
    return functools.partial(quilt_gemm.fused_moe, tokens, w13, w2, w13_scale=w13_scale, w2_scale=w2_scale)


@pytest.mark.parametrize("kind", ["plain", "channels", "int4"])
@pytest.mark.parametrize(
    ("x", "gate", "up", "down", "weights", "expected"),
    [
        (0.25, 1, 1, 0.75, [0.125], 12_288),  # the expert's result is 98,304
        (0.25, 1, 1, 0.75, [1, -0.875], 12_288),  # and is so when it has been weighed
        (8, 1, 1, 2**-14, [1], 8192),  # the activation is 2^20
        (1024, 1, 2**-14, 2**-14, [1], 8192),  # the gate is 2^17
        (1024, -1, 1, 1, [1], 0),
    ],
)
def test_fp16_overflows_nowhere_if_the_inputs_and_the_result_fit(device, kind, x, gate, up, down, weights, expected):
    weights = torch.tensor([weights], dtype=torch.float32, device=device)
    assert one_expert(device, kind, x, gate, up, down)(weights, torch.zeros_like(weights).int()).unique() == expected


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_shard_that_may_start_inside_a_block_must_say_where(device, interleaved):
    layer = Layer(device, "blocks", shape=(2, 2, 128, 192), shard_start=192, interleaved=interleaved)
    layer.check()
    with pytest.raises(ValueError, match="also suit a shard that starts inside one; give shard_start"):
        layer.run(shard_start=None)


@pytest.mark.parametrize("dtype", BOUNDS)
@pytest.mark.parametrize("blocks", ["separate", "joint"])
def test_blocks_of_gates_and_ups_may_be_separate_or_joint_and_the_caller_says_which(device, blocks, dtype):
    layer = Layer(device, "blocks", dtype, (2, 2, 256, 352), bias=True, w13_blocks=blocks, shard_start=0)
    layer.args["topk_ids"][0, 0] = -1
    layer.check()
    with pytest.raises(ValueError, match=r"6 rows for I = 352 .* give w13_blocks"):
        layer.run(w13_blocks=None)


def test_joint_blocks_need_no_word_if_their_number_shows_them(device):
    layer = Layer(device, "blocks", shape=(2, 2, 128, 160), w13_blocks="joint", activation="gelu")
    layer.check(layer.run(w13_blocks=None))


def test_only_the_first_shard_takes_the_bias_of_w2(device):
    with pytest.raises(ValueError, match="w2_bias would count once for each shard"):
        Layer(device, bias=True).run(shard_start=64)


def test_a_four_bit_w2_that_is_wider_than_w13_is_refused_unless_it_is_a_shard(device):
    narrow, wide = (Layer(device, "int4", shape=(2, 2, 128, width)) for width in (192, 256))
    with pytest.raises(ValueError, match=r"\[2, 384, 128\] and \[2, 128, 256\]; a shard .* needs shard_start"):
        narrow.run(w2=wide.args["w2"])


def test_ordinary_dtypes_and_shapes_change_no_bit(device):
    layer = Layer(device, "tensors", shape=(3, 2, 256, 64))
    args = layer.args
    for name in ("w13_scale", "w2_scale"):
        args[name] = args[name].log2().round().exp2()
    args["topk_ids"][0, 0] = -1
    expected = layer.run()
    for changes in (
        {"topk_ids": args["topk_ids"].int().view(torch.uint32)},
        {"topk_ids": args["topk_ids"].short()},
        {"w13_scale": args["w13_scale"][..., None]},
        {"w13_scale": args["w13_scale"].bfloat16(), "w2_scale": args["w2_scale"].to(torch.float8_e8m0fnu)},
        {"shard_start": np.int64(0), "max_workgroups": np.int32(9), "expected_rows": np.uint8(4)},
    ):
        assert torch.equal(layer.run(**changes), expected)
    with torch.autocast(device, torch.bfloat16):
        assert torch.equal(layer.run(x=args["x"].float()), expected)


@pytest.mark.parametrize(("kind", "dtype"), [("blocks", torch.bfloat16), ("act_order", torch.float16)])
def test_chunks_change_no_bit(device, kind, dtype):
    layer = Layer(device, kind, dtype, tokens=23, bias=True, batch_invariant=True)
    assert torch.equal(layer.run(max_workspace_bytes=29_000), layer.run())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="too large for the simulator")
def test_a_quarter_of_a_million_tokens_take_two_gibibytes_of_workspace():
    layer = Layer("cuda", "blocks", shape=(32, 8, 7168, 2048), tokens=262_144)
    ids = layer.args["topk_ids"].random_(256)  # an eighth of the experts are here
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    result = layer.run()
    assert torch.cuda.max_memory_allocated() - before - result.nbytes <= 2**31
    some = torch.arange(0, len(ids), 1001, device="cuda")
    layer.args |= {name: layer.args[name][some] for name in ("x", "topk_weights", "topk_ids")}
    layer.check(result[some])


def test_no_tokens_give_no_rows(device):
    assert Layer(device, tokens=0).run().shape == (0, 128)


def test_strides_dtypes_of_ids_and_a_cap_change_no_bit(device):
    layer = Layer(device, "blocks", shape=(3, 2, 256, 256))
    turned = {name: value.mT.contiguous().mT for name, value in layer.args.items()}
    padded = {
        name: torch.cat([value, value[..., :1]], -1)[..., :-1] for name, value in layer.args.items() if "w" not in name
    }
    turned["w2"] = layer.args["w2"]  # if both weights were transposed, other kernels would read them where they lie
    expected = layer.run()
    for changes in (turned, padded, {"topk_ids": layer.args["topk_ids"].int()}, {"max_workgroups": 2}):
        assert torch.equal(layer.run(**changes), expected)


def test_weights_that_are_not_aligned_are_right(device):
    Layer(device, "channels", shape=(2, 2, 75, 37)).check()


@pytest.mark.parametrize("kind", ["plain", "blocks", "tensors", "act_order"])
def test_it_compiles_into_one_graph(device, kind):
    layer = Layer(device, kind)

    @torch.compile(fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor")
    def doubled(args):
        return 2 * quilt_gemm.fused_moe(**args)

    for tokens in (7, 5, 3):
        fewer = {name: layer.args[name][:tokens] for name in ("x", "topk_weights", "topk_ids")}
        assert torch.equal(doubled(layer.args | fewer), 2 * layer.run(**fewer))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="only a GPU has graphs")
@pytest.mark.parametrize("kind", ["blocks", "int4"])
def test_a_captured_graph_replays_with_new_routing(kind):
    layer, graph = Layer("cuda", kind, shape=(16, 2, 2048, 2048), tokens=5), torch.cuda.CUDAGraph()
    layer.run()
    with torch.cuda.graph(graph):
        result = layer.run()
    Layer("cuda", kind, tokens=4096).run()
    for low, high in ((0, 16), (-1, 17), (3, 4), (-1, 0)):
        layer.args["topk_ids"].random_(low, high)
        graph.replay()
        assert torch.equal(result, layer.run())
        layer.check(result)


@pytest.mark.parametrize(
    ("kind", "name", "change", "message"),
    [
        ("plain", "x", lambda x: x.float(), "x has dtype torch.float32"),
        ("plain", "x", lambda x: x[:, :64], r"x must be \[tokens, H\].*\[7, 64\]"),
        ("plain", "w2", lambda w: w.half(), "w2 is torch.float16, but w13 is torch.bfloat16"),
        ("plain", "w2", lambda w: w.mT, r"w2 \[experts, H, I\], but"),
        ("plain", "topk_ids", lambda ids: ids[1:], r"topk_ids has shape \[6, 2\], but must have \[7, top_k\]"),
        ("plain", "topk_weights", lambda weights: weights[:, :1], r"topk_weights has shape \[7, 1\]"),
        ("plain", "w13_scale", lambda _: torch.ones(3), "go with FP8"),
        ("plain", "activation", lambda _: "relu", r"activation \('relu'\) must be one of"),
        ("plain", "activation", lambda _: RELU2, r"w13 \[experts, I, H\]"),
        ("plain", "topk_weights", lambda _: None, "topk_weights must be a dense tensor"),
        ("plain", "out", lambda _: torch.empty(7, 256), "out has dtype torch.float32"),
        ("plain", "max_workgroups", lambda _: 0, r"max_workgroups \(0\)"),
        ("blocks", "w2_scale", lambda _: None, "need both"),
        ("blocks", "w2_scale", lambda scale: scale.flatten(), r"w2_scale has shape \[6\], but must have \[3, 2, 1\]"),
        ("blocks", "shard_start", lambda _: 96, r"w13_scale has shape \[3, 2, 2\], but must have \[3, 4, 2\]"),
        ("blocks", "w13_blocks", lambda _: "both", r"w13_blocks \('both'\) must be"),
        ("plain", "max_workspace_bytes", lambda _: 100, "too little for one token"),
        ("mxfp4", "shard_start", lambda _: 8, "all of the block that shard_start is in"),
    ],
)
def test_a_bad_argument_is_named(device, kind, name, change, message):
    layer = Layer(device, kind, shape=(3, 2, 256, 64))
    with pytest.raises(ValueError, match=message):
        layer.run(**{name: change(layer.args.get(name))})
