"""The formats of 8 bits, NVFP4, and FP8 over four bits, in both calls. Products of small integers are exact."""

import io

import pytest
import torch
from test_fused_moe import BOUNDS, FP8_BOUND, Layer, Matrix
from test_training import reference

import quilt_gemm
from bench.problem import native_fp8
from quilt_gemm import grouped_gemm

OCP = torch.float8_e4m3fn


def integers(device, *shape, low=-3, high=3):
    return torch.randint(low, high + 1, shape, device=device).float()


def eight_bits(device, dtype, lines, k, scales):
    """Return values, their scales in one of the calls' forms, and what they mean."""
    values = integers(device, *lines, k, low=-128, high=127) if dtype == torch.int8 else integers(device, *lines, k)
    rows, along = {"lines": (1, k), "blocks": (128, 128), "runs": (1, 128), "by_64": (1, 64), "mx": (1, 32)}[scales]
    powers = integers(device, *lines[:-1], -(-lines[-1] // rows), -(-k // along), low=-2, high=0)
    spread = (2**powers).repeat_interleave(rows, -2).repeat_interleave(along, -1)[..., : lines[-1], :k]
    return values.to(dtype), (powers + 127).byte() if scales == "mx" else 2**powers, values * spread


def four_bits(device, kind, groups, n, k):
    def codes(*shape):
        return integers(device, groups, *shape, low=0, high=255).byte()

    if kind == "mxfp4":
        return quilt_gemm.from_mxfp4(codes(n, k // 2), 126 + codes(n, k // 32) % 3)
    if kind == "nvfp4":
        return quilt_gemm.from_nvfp4(codes(n, k // 2), ((codes(n, k // 16) % 7) / 4).to(OCP), 2.0 ** (codes(2) % 3))
    zeros = codes(k // 128, n // 2).view(torch.int32) if kind == "asymmetric" else None
    scales = (0.5 ** (codes(k // 128, n) % 3)).half()
    return quilt_gemm.from_gptq(codes(k // 8, 4 * n).view(torch.int32), zeros, scales, version=2)


PRODUCTS = [
    ("int8", "lines", "int8", "lines"),
    ("bf16", None, "int8", "lines"),
    ("bf16", None, "fp8", "blocks"),
    ("bf16", None, "fp8", "mx"),
    ("fp8", "mx", "fp8", "mx"),
    ("bf16", None, "nvfp4", None),
    ("fp8", "lines", "int4", None),
    ("fp8", "lines", "mxfp4", None),
    ("fp8", "mx", "nvfp4", None),
    ("fp8", "lines", "asymmetric", None),
]
ON_A_GPU = [("fp16", None, "int8", "by_64"), ("fp16", None, "nvfp4", None), ("bf16", None, "fp8", "lines")]
ON_A_GPU += [("fp8", "runs", "int4", None), ("fp8", "mx", "mxfp4", None), ("int8", "runs", "int8", "blocks")]


@pytest.mark.parametrize("formats", PRODUCTS + ON_A_GPU * torch.cuda.is_available(), ids=str)
def test_a_product_is_exact(device, formats):
    torch.manual_seed(0)
    dtypes = {"int8": torch.int8, "fp8": native_fp8(device), "bf16": torch.bfloat16, "fp16": torch.float16}
    a_type, a_scales, b_type, b_scales = formats
    for sizes, n, k in (([3, 0, 14], 136, 512), ([150, 41], 72, 384 if b_type in ("int4", "asymmetric") else 320)):
        offsets = torch.tensor(sizes, device=device).cumsum(0)
        a, a_scale, dense_a = eight_bits(device, dtypes[a_type], [sum(sizes)], k, a_scales or "lines")
        if b_scales:
            b, b_scale, dense_b = eight_bits(device, dtypes[b_type], [len(sizes), n], k, b_scales)
        else:
            b, b_scale = four_bits(device, b_type, len(sizes), n, k), None
            dense_b = b.dequantize()
        a_scale, dense_a = (a_scale, dense_a) if a_scales else (None, a)
        wanted = reference(dense_a.double(), dense_b.double(), offsets)
        result = grouped_gemm(a, b, offsets, a_scale=a_scale, b_scale=b_scale)
        assert torch.equal(result, wanted.float().to(result.dtype))


@pytest.mark.parametrize(
    ("kind", "scales", "activation_format"),
    [("nvfp4", None, None), ("int8", "lines", "int8"), ("fp8", "mx", None), ("int4", None, "fp8")]
    + [("int8", "by_64", None), ("fp8", "blocks", "unquantized"), ("mxfp4", None, "fp8"), ("fp8", "mx", "mxfp8")]
    * torch.cuda.is_available(),
)
def test_a_layer_takes_each_format(device, kind, scales, activation_format):
    for tokens in (1, 9, 70):
        layer = Layer(device, shape=(3, 2, 256, 128), tokens=tokens, activation_format=activation_format)
        layer.args["x"] /= 512 if kind == "int8" else 32
        for name, n, k in (("w13", 256, 256), ("w2", 256, 128)):
            if scales:
                dtype = torch.int8 if kind == "int8" else native_fp8(device)
                given, scale, dense = eight_bits(device, dtype, [3, n], k, scales)
            else:
                given, scale = four_bits(device, kind, 3, n, k), None
                dense = given.dequantize()
            setattr(layer, name, Matrix(given, scale, dense.__getitem__))
            layer.args |= {name: given, f"{name}_scale": scale}
        layer.bound = {"int8": 0.03, "fp8": FP8_BOUND, "mxfp8": FP8_BOUND}.get(
            activation_format, BOUNDS[torch.bfloat16]
        )
        layer.check()


@pytest.mark.parametrize("a_type", ["bf16", *["fp8"] * torch.cuda.is_available()])
def test_transposed_weights_of_8_bits_are_exact(device, a_type):
    offsets, narrow = torch.tensor([3, 3, 150], device=device), a_type == "fp8"
    a, a_scale, dense_a = eight_bits(device, native_fp8(device) if narrow else torch.bfloat16, [150], 320, "runs")
    b, b_scale, dense_b = eight_bits(
        device, a.dtype if narrow else torch.int8, [3, 144], 320, "blocks" if narrow else "lines"
    )
    result = grouped_gemm(a, b.mT.contiguous().mT, offsets, a_scale=a_scale if narrow else None, b_scale=b_scale)
    assert torch.equal(result, reference((dense_a if narrow else a).double(), dense_b.double(), offsets).bfloat16())


def test_nvfp4_weights_are_saved_and_replace_others(device):
    weights, others = four_bits(device, "nvfp4", 2, 8, 160), four_bits(device, "mxfp4", 2, 8, 160)
    torch.save(weights, file := io.BytesIO())
    file.seek(0)
    assert torch.equal(torch.load(file).dequantize(), weights.dequantize())
    first = {name: tensor.clone() for name, tensor in others.state_dict().items()}
    others.load_state_dict(weights.state_dict())
    assert torch.equal(others.dequantize(), weights.dequantize())
    others.load_state_dict(first)
    assert (others.format, others.factors) == ("mxfp4", None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight_global_scale": torch.zeros(1)}, "positive and finite"),
        ({"weight_global_scale": torch.ones(3)}, "weight_global_scale has shape"),
        ({"weight_scale": torch.ones(4, 1)}, "weight_scale has dtype"),
        ({"weight_packed": torch.ones(4, 16).byte()}, "weight_packed has shape"),
    ],
)
def test_a_bad_nvfp4_tensor_is_named(changes, message):
    good = {"weight_packed": torch.ones(4, 8).byte(), "weight_scale": torch.ones(4, 1).to(OCP)}
    good["weight_global_scale"] = torch.tensor(4.0)
    assert quilt_gemm.from_nvfp4(**good).dequantize()[0, 0, :2].tolist() == [0.125, 0]
    with pytest.raises(ValueError, match=message):
        quilt_gemm.from_nvfp4(**good | changes)


def test_scales_with_two_readings_are_refused(device):
    a, b = torch.ones(1, 256, device=device).bfloat16(), torch.ones(1, 2, 256, device=device).to(torch.int8)
    with pytest.raises(ValueError, match="for each column or each block"):
        grouped_gemm(a, b, b_scale=torch.ones(1, 1, 2, device=device))


@pytest.mark.parametrize(
    ("kind", "wanted"), [("plain", "fp8"), ("int4", "fp8"), ("blocks", "int8"), ("blocks", "mxfp8")]
)
def test_an_activation_format_that_the_weights_cannot_meet_is_refused(device, kind, wanted):
    with pytest.raises(ValueError, match=rf"activation_format \('{wanted}'\) goes with"):
        Layer(device, kind, shape=(3, 2, 128, 128), activation_format=wanted).run()
