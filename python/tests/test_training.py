"""The gradients of grouped_gemm match float64 autograd, and on small integers exactly."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import quilt_gemm
from bench.problem import native_fp8
from quilt_gemm import _fp8_recipe, _gemm_operators, _weight_gradient, grouped_gemm, weight_gradient

SIZES = [70, 0, 1, 130]


def small(device, *shape, most=2):
    return torch.randint(-most, most + 1, shape, device=device).bfloat16()


def problem(device, n=72, k=40, sizes=SIZES, spare=3):
    torch.manual_seed(0)
    rows, offsets = sum(sizes) + spare, torch.tensor(sizes, device=device).cumsum(0).int()
    return small(device, rows, k), small(device, len(sizes), n, k), offsets, small(device, rows, n)


def reference(a, b, offsets):
    parts = a.tensor_split(offsets.tolist())
    return torch.cat([*(part @ matrix.T for part, matrix in zip(parts, b, strict=False)), parts[-1] @ b[0].T * 0])


def gradients(function, gradient, *inputs):
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    return torch.autograd.grad(function(*leaves), leaves, gradient)


def expected(a, b, offsets, gradient):
    wide = gradients(lambda a, b: reference(a, b, offsets), gradient.double(), a.double(), b.double())
    return [each.bfloat16() for each in wide]


def same(results, wanted):
    return all(torch.equal(result.to(each.dtype), each) for result, each in zip(results, wanted, strict=True))


@pytest.mark.parametrize(("n", "k"), [(72, 40), (1, 1), (131, 19), (264, 136)])
@pytest.mark.parametrize("transposed", [False, True])
def test_both_gradients_are_exact_and_rows_of_no_group_reach_none(device, n, k, transposed):
    a, b, offsets, gradient = problem(device, n, k)
    wanted = expected(a, b, offsets, gradient)
    a[-3:] = gradient[-3:] = torch.nan
    b = b.mT.contiguous().mT if transposed else b
    of_a, of_b = gradients(lambda a, b: grouped_gemm(a, b, offsets), gradient, a, b)
    assert same([of_a, of_b], wanted)
    assert not of_b[1].any()
    assert of_b.stride() == b.stride() or k == 1


def test_operands_that_tma_takes_may_lie_at_the_ends_of_their_memory(device):
    """Freeing the large tensors around them unmaps their neighbourhood."""
    if device == "cpu":
        pytest.skip("only a GPU's tensor maps depend on that")
    first, second = [torch.empty(6 << 20, dtype=torch.bfloat16, device=device) for _ in range(6)][1::3]
    torch.cuda.empty_cache()
    for sizes in ([3, 0, 130, 71], [3, 0, 37, 890, 69, 1]):
        a, b, offsets, gradient = problem(device, 264, 136, sizes, spare=0)
        for at in (lambda count: slice(count), lambda count: slice(-count, None)):
            placed = [
                room[at(each.numel())].view_as(each).copy_(each) for room, each in ((first, gradient), (second, a))
            ]
            assert torch.equal(weight_gradient(*placed, offsets), expected(a, b, offsets, gradient)[1])


@pytest.mark.parametrize("view", [lambda g: g[:1, :1].expand_as(g), lambda g: g.T.contiguous().T, torch._neg_view])
def test_a_gradient_may_have_any_strides(device, view):
    a, b, offsets, gradient = problem(device)
    gradient = view(gradient.fill_diagonal_(1))
    assert same(gradients(lambda a, b: grouped_gemm(a, b, offsets), gradient, a, b), expected(a, b, offsets, gradient))


@pytest.mark.parametrize("counts", [None, [5, 0, 9]])
def test_the_batched_layout_has_gradients(device, counts):
    a, b, gradient = small(device, 3, 9, 24), small(device, 3, 16, 24), small(device, 3, 9, 16)
    table = counts and torch.tensor(counts, device=device)
    used = torch.arange(9, device=device)[:, None] < (table[:, None, None] if counts else 9)
    wanted = gradients(lambda a, b: a @ b.mT * used, gradient.double(), a.double(), b.double())
    a, gradient = a.masked_fill(~used, torch.nan), gradient.masked_fill(~used, torch.nan)
    assert same(gradients(lambda a, b: grouped_gemm(a, b, counts=table), gradient, a, b), wanted)


def test_no_rows_give_zeros(device):
    a, b, offsets, gradient = problem(device, sizes=[0, 0], spare=0)
    assert not gradients(lambda a, b: grouped_gemm(a, b, offsets), gradient, a, b)[1].any()


def test_the_second_derivative_is_right(device):
    a, b, offsets, _ = problem(device, 8, 8, [3, 0, 2], spare=0)

    def second(function, a, b):
        def first(a, b):
            of_a, of_b = torch.autograd.grad(function(a, b, offsets).square().sum() / 2, (a, b), create_graph=True)
            return of_a.sum() + of_b.sum()

        return gradients(first, None, a, b)

    a, b = a.sign(), b.sign()
    assert same(second(grouped_gemm, a, b), second(reference, a.double(), b.double()))


@pytest.mark.parametrize("way", ["autocast", "checkpoint", "compile"])
def test_it_works_under(device, way):
    a, b, offsets, gradient = problem(device)

    def plain(a, b):
        return grouped_gemm(a, b, offsets)

    function = {
        "autocast": torch.autocast(device, torch.bfloat16)(lambda a, b: plain(a.float(), b.float())),
        "checkpoint": lambda a, b: checkpoint(plain, a, b, use_reentrant=False),
        "compile": torch.compile(plain, fullgraph=True, backend="aot_eager", dynamic=True),
    }[way]
    assert same(gradients(function, gradient, a, b), expected(a, b, offsets, gradient))


def test_the_operators_pass_opcheck(device):
    a, b, offsets, gradient = problem(device, 16, 16, [3, 0, 2])
    a, b, gradient = (tensor.requires_grad_() for tensor in (a, b, gradient))
    for operator, arguments in (
        (_gemm_operators.multiply, ([a, offsets, b], [0, 2, 4], "", [-1, -1, *[0] * 8])),
        (_weight_gradient.outer_products, (gradient, a, offsets, torch.bfloat16, False)),
        (_fp8_recipe.multiply_in_fp8, (a, b, offsets, None, torch.bfloat16, 0)),
    ):
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_a_weight_gradient_adds_into_float32(device):
    a, b, offsets, gradient = problem(device)
    exact = gradients(lambda b: reference(a.double(), b, offsets), gradient.double(), b.double())[0]
    for total in (torch.full(b.shape, 0.25, device=device), torch.full(b.mT.shape, 0.25, device=device).mT):
        for _ in range(2):
            assert weight_gradient(gradient, a, offsets, add_to=total) is total
        assert torch.equal(total.double(), 2 * exact + 0.25)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda a: {"a": a[1:]}, r"gradient must be \[rows, N\]"),
        (lambda a: {"a": a.half()}, "a has dtype"),
        (lambda a: {"add_to": a.float()}, "add_to has shape"),
        (lambda a: {"add_to": a.float()[:1, :1, None].expand(4, 72, 40)}, "add_to has strides"),
        (lambda a: {"recipe": "fp4"}, "recipe"),
    ],
)
def test_a_bad_argument_of_weight_gradient_is_named(device, changes, message):
    a, _, offsets, gradient = problem(device)
    with pytest.raises(ValueError, match=message):
        weight_gradient(**{"gradient": gradient, "a": a, "offsets": offsets} | changes(a))


def test_offsets_that_fall_give_no_quiet_gradient(device):
    a, _, offsets, gradient = problem(device)
    for recipe in (None, "fp8_blocks"):
        if device == "cpu":
            with pytest.raises(ValueError, match="never fall"):
                weight_gradient(gradient, a, offsets.flip(0), recipe=recipe)
        else:
            assert weight_gradient(gradient, a, offsets.flip(0), recipe=recipe).isnan().all()


@pytest.mark.parametrize("kind", ["gptq", "act_order", "mxfp4", "nvfp4", "columns", "blocks", "preshuffled"])
def test_the_gradient_of_a_goes_through_frozen_weights(device, kind):
    a, dense, offsets, gradient = problem(device, 48, 160)

    def codes(*shape, most=256):
        return torch.randint(most, (4, *shape), dtype=torch.uint8, device=device)

    scale = None
    if kind in ("gptq", "act_order"):
        order = torch.randperm(160, device=device) // 32 if kind == "act_order" else None
        words = codes(20, 192).view(torch.int32), codes(5, 24).view(torch.int32)
        b = quilt_gemm.from_gptq(*words, 2.0 ** -codes(5, 48, most=2).float(), order, version=2)
    elif kind == "mxfp4":
        b = quilt_gemm.from_mxfp4(codes(48, 80), 126 + codes(48, 5, most=3))
    elif kind == "nvfp4":
        scales = (1 + codes(48, 10, most=3)).to(torch.float8_e4m3fn)
        b = quilt_gemm.from_nvfp4(codes(48, 80), scales, 2.0 ** codes(2, most=2).float())
    elif kind == "preshuffled":
        b = quilt_gemm.preshuffle(dense)
    else:
        scale = 1 + codes(*(48, 1) if kind == "columns" else (1, 2), most=3).float()
        b = dense.to(torch.int8 if kind == "columns" else torch.float8_e4m3fn)
    dense = b.dequantize() if scale is None else dense * scale[..., torch.arange(160) // 128 * (kind == "blocks")]
    result = gradients(lambda a: grouped_gemm(a, b, offsets, b_scale=scale), gradient, a)
    assert same(result, expected(a, dense, offsets, gradient)[:1])


def in_fp8(tensor, rows, device):
    """Round to FP8 in blocks of so many rows by 128."""
    dtype, padded = native_fp8(device), torch.nn.functional.pad(tensor.float(), (0, -tensor.shape[1] % 128))
    padded = torch.nn.functional.pad(padded, (0, 0, 0, -len(tensor) % rows))
    blocks = padded.view(len(padded) // rows, rows, padded.shape[1] // 128, 128)
    scales = blocks.abs().amax((1, 3), keepdim=True).clamp(min=1e-30) / torch.finfo(dtype).max
    return ((blocks / scales).to(dtype).double() * scales).view_as(padded)[: len(tensor), : tensor.shape[1]]


@pytest.mark.parametrize("transposed", [False, True])
def test_the_fp8_recipe_quantizes_each_product_along_its_own_sum(device, transposed):
    a, b, offsets, gradient = problem(device, 136, 200)
    a, b, gradient = (torch.randn_like(tensor) for tensor in (a, b, gradient))
    b = b.mT.contiguous().mT if transposed else b
    weights = torch.stack([in_fp8(matrix, 128, device) for matrix in b])
    pairs = zip(gradient.tensor_split(offsets.tolist()), a.tensor_split(offsets.tolist())[:-1], strict=False)
    wanted = [
        reference(in_fp8(a, 1, device), weights, offsets),
        reference(in_fp8(gradient, 1, device), weights.mT, offsets),
        torch.stack([in_fp8(left.T, 1, device) @ in_fp8(right.T, 1, device).T for left, right in pairs]),
    ]
    a[-3:] = gradient[-3:] = torch.nan

    def run(a, b):
        return grouped_gemm(a, b, offsets, recipe="fp8_blocks")

    for result, each in zip([run(a, b), *gradients(run, gradient, a, b)], wanted, strict=True):
        assert (result - each).norm() < 0.008 * each.norm()  # rounding to FP8 is 0.04
    first = torch.autograd.grad(run(a.requires_grad_(), b.requires_grad_()), a, gradient, create_graph=True)[0]
    with pytest.raises(NotImplementedError, match="no gradient of its gradient"):
        first.sum().backward()
