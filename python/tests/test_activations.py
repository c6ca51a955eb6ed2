import pytest
import torch
from test_fused_moe import GATES, PAIRS, RELU2, Layer

from quilt_gemm import Activation


@pytest.mark.parametrize("activation", GATES, ids=str)
def test_every_activation_with_biases(device, activation):
    gated = getattr(activation, "gated", True)
    for interleaved in {False, gated}:
        Layer(device, dtype=torch.float16, bias=True, activation=activation, interleaved=interleaved).check()
    if isinstance(activation, Activation):
        sides = 4 * torch.randn(1 + gated, 100, dtype=torch.float64)
        torch.testing.assert_close(activation(*sides), GATES[activation](*sides))


@pytest.mark.parametrize(("kind", "dtype"), PAIRS)
def test_every_kind_of_weights_may_have_no_gates(device, kind, dtype):
    Layer(device, kind, dtype, (3, 2, 160, 136), bias=True, activation=RELU2, shard_start=0).check()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"function": "tanh"}, r"function \('tanh'\) must be one of"),
        ({"limit": 0}, r"limit \(0\) must be None, or between"),
        ({"up_cap": float("inf")}, r"up_cap \(inf\) must be None"),
        ({"alpha": float("nan")}, r"alpha \(nan\) must be a number"),
        ({"function": "gelu", "alpha": 2}, "alpha goes only with silu"),
        ({"gated": False, "up_offset": 1}, "need ups"),
    ],
)
def test_a_bad_activation_is_named(fields, message):
    with pytest.raises(ValueError, match=message):
        Activation(**fields)


def test_a_layer_with_no_gates_is_refused_what_needs_them(device):
    with pytest.raises(ValueError, match="need ups, and gated is off"):
        Layer(device, activation=RELU2).run(interleaved=True)
    shard = Layer(device, "blocks", shape=(2, 2, 128, 192), activation=RELU2, shard_start=192)
    with pytest.raises(ValueError, match=r"no gates.* cannot be a shard that starts inside a block"):
        shard.run()
    with pytest.raises(ValueError, match="give shard_start"):
        shard.run(shard_start=None)
