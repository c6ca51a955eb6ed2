"""Asking for a gradient that there is not is an error. Running in grad mode is not."""

import pytest
import torch
from test_fused_moe import Layer
from torch.autograd import forward_ad

from quilt_gemm import grouped_gemm


def refused(name):
    return pytest.raises(NotImplementedError, match=f"quilt_gemm.{name} has no gradient")


def operands(device):
    return (torch.ones(shape, dtype=torch.bfloat16, device=device) for shape in [(4, 16), (1, 16, 16)])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("tracked", [0, 1])
def test_a_product_into_out_runs_and_refuses_backward(device, tracked, compiled):
    def both(a, b):
        return a + grouped_gemm(a, b, out=torch.zeros_like(a)).mul_(2)

    inputs = list(operands(device))
    inputs[tracked].requires_grad_()
    result = (torch.compile(both, fullgraph=True, backend="aot_eager") if compiled else both)(*inputs)
    assert result.unique().tolist() == [33]
    with refused("grouped_gemm"):
        result.sum().backward()


def test_what_out_held_passes_no_stale_gradient(device):
    source = torch.ones(4, 16, device=device, requires_grad=True)
    out = grouped_gemm(*operands(device), out=2 * source)
    with refused("grouped_gemm"):
        torch.autograd.grad(out.sum(), source)
    with pytest.raises(RuntimeError, match="leaf Variable that requires grad"):
        grouped_gemm(*operands(device), out=source)
    assert (source == 1).all()


def test_gradients_that_do_not_pass_through_it_are_untouched(device):
    (a, b), after = operands(device), torch.ones((), device=device, requires_grad=True)
    (grouped_gemm(a, b) * after).sum().backward()
    assert after.grad == 16 * 64
    assert torch.func.grad(lambda scale: (grouped_gemm(a, b) * scale).sum())(after) == 16 * 64
    assert torch.func.jvp(lambda scale: (grouped_gemm(a, b) * scale).sum(), (after,), (after,))[1] == 16 * 64
    with torch.no_grad():
        assert not grouped_gemm(a.requires_grad_(), b).requires_grad


@pytest.mark.parametrize("name", ["x", "w13", "w2_scale", "topk_weights", "w13_bias"])
def test_the_layer_refuses_forward_mode_and_the_gradients_of_scales(device, name):
    layer = Layer(device, "channels" if name == "w2_scale" else "plain", bias=True)
    value = layer.args[name]

    def run(tensor):
        return layer.run(**{name: tensor}).float().sum()

    if name == "w2_scale":
        with refused("fused_moe"):
            run(value.clone().requires_grad_()).backward()
    with refused("fused_moe"):
        torch.func.jvp(run, (value,), (value,))
    with refused("fused_moe"), forward_ad.dual_level():
        run(forward_ad.make_dual(value, value))
    with refused("fused_moe"):
        torch.func.grad(run)(value)


def test_an_outer_transform_is_refused_too(device):
    (a, b), one = operands(device), torch.ones((), device=device)

    def inner(a):
        return torch.func.jvp(lambda scale: (grouped_gemm(a + 0, b) * scale).sum(), (one,), (one,))[1]

    with refused("grouped_gemm"):
        torch.func.jvp(inner, (a,), (a,))


def test_a_quantized_layer_of_parameters_compiles_in_grad_mode(device):
    layer = Layer(device, "channels", bias=True)
    expected = 2 * layer.run()
    parameters = {name: torch.nn.Parameter(layer.args[name]) for name in ("w13_scale", "w2_bias")}
    result = torch.compile(lambda: 2 * layer.run(**parameters), fullgraph=True)()
    assert torch.equal(result, expected)
    with refused("fused_moe"):
        result.sum().backward()


def test_a_product_refuses_the_gradient_of_a_scale(device):
    a, b = operands(device)
    scale = torch.ones(1, 16, device=device, requires_grad=True)
    result = grouped_gemm(a, b.to(torch.int8), b_scale=scale)
    with refused("grouped_gemm"):
        result.sum().backward()
