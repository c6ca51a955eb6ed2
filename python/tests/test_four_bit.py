import numpy as np
import pytest
import torch

from quilt_gemm import from_awq, from_compressed_tensors, from_gptq, from_mxfp4, grouped_gemm, presets

ENDS = (3, 3, 22)
FORMATS = ("gptq1", "gptq2", "act_order", "awq", "symmetric", "asymmetric", "mxfp4")


def words(value, *shape):
    return torch.full(shape, value, dtype=torch.int64).to(torch.int32)


def column(*values, n=8):
    return torch.tensor(values, dtype=torch.float16)[:, None].expand(-1, n)


def in_words(nibbles, dim, places=(0, 1, 2, 3, 4, 5, 6, 7)):
    """Nibble i of a word is element places[i] of its eight along `dim`."""
    line = nibbles.movedim(dim, -1)
    eights = torch.nn.functional.pad(line, (0, -line.shape[-1] % 8)).unflatten(-1, (-1, 8))
    return sum(eights[..., place] << 4 * i for i, place in enumerate(places)).to(torch.int32).movedim(-1, dim)


def checkpoint(name, device, n=20, k=320, size=128, dtype=torch.float16, groups=3):
    """Packed weights of small integers, and the [groups, N, K] that they stand for."""
    torch.manual_seed(1)
    q, size = torch.randint(16, (groups, k, n)), 32 if name == "mxfp4" else size
    zeros, powers = torch.randint(16, (groups, -(-k // size), n)), torch.randint(-1, 2, (groups, -(-k // size), n))
    owners = torch.stack([torch.randperm(k) if name == "act_order" else torch.arange(k) for _ in q]) // size
    scales, each = (2.0**powers).to(dtype), owners[..., None].expand_as(q)
    weights = q - (8 if name == "symmetric" else zeros.gather(1, each))
    if name == "mxfp4":
        weights = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[q % 8] * (1 - 2 * (q // 8))
        blocks = (q[:, 0::2] + 16 * q[:, 1::2]).mT.unflatten(2, (-1, 16))
        reader, tensors = from_mxfp4, [blocks.byte(), (powers + 127).byte().mT]
    elif name == "awq":
        reader, tensors = from_awq, [*(in_words(part, 2, (0, 2, 4, 6, 1, 3, 5, 7)) for part in (q, zeros)), scales]
    elif "symmetric" in name:
        reader, tensors = from_compressed_tensors, [in_words(q.mT, 2), scales.mT]
        tensors += [in_words(zeros.mT, 1)] * (name == "asymmetric")
    else:
        reader, tensors = from_gptq, [in_words(q, 1), in_words(zeros, 2) - 0x11111111 * (name != "gptq2"), scales]
        tensors += [owners.int()] * (name != "gptq2")
    options = {"gptq1": {"version": 1}, "act_order": {"version": 1}, "gptq2": {"version": 2}}.get(name, {})
    options |= {"group_size": size} if k == 192 else {}
    return reader(*(tensor.to(device) for tensor in tensors), **options), (weights * scales.gather(1, each).float()).mT


def multiplies(packed, weights, dtype=torch.float16, **options):
    a = torch.randint(-4, 5, (ENDS[-1], weights.shape[2])).float()
    offsets = torch.tensor(ENDS, dtype=torch.int32, device=packed.device)
    result = grouped_gemm(a.to(packed.device, dtype), packed, offsets, out_dtype=torch.float32, **options)
    return torch.equal(
        result.cpu(), torch.cat([rows @ w.T for rows, w in zip(a.tensor_split(ENDS[:-1]), weights, strict=True)])
    )


def through_the_kernel(packed, device):
    identity = torch.eye(packed.k, dtype=torch.bfloat16, device=device)
    weights = grouped_gemm(identity, packed.to(device), out_dtype=torch.float32).T.cpu()
    assert torch.equal(weights, packed.dequantize()[0])
    return weights


def test_worked_values_of_gptq(device):
    qweight = words(0x76543210, 1, 8)
    for version, qzeros in ((1, 0x77777777), (2, 0x88888888)):
        packed = from_gptq(qweight, words(qzeros, 1, 1), column(0.5), version=version)
        assert through_the_kernel(packed, device)[0].tolist() == [-4, -3.5, -3, -2.5, -2, -1.5, -1, -0.5]
    borrowed = from_gptq(words(0, 1, 8), words(0x777776F7, 1, 1), column(-1), version=1)
    assert through_the_kernel(borrowed, device)[:, 0].tolist() == [8, 0, 8, 8, 8, 8, 8, 8]
    shuffled = from_gptq(qweight, words(0x77777777, 2, 1), column(0.5, 2), torch.tensor([1, 0, 0, 1, 0, 1, 1, 0]))
    assert through_the_kernel(shuffled, device)[0].tolist() == [-16, -3.5, -3, -10, -2, -6, -4, -0.5]


def test_worked_values_of_the_other_formats(device):
    awq = from_awq(words(0x75316420, 1, 1), words(0, 1, 1), column(1))
    assert through_the_kernel(awq, device)[:, 0].tolist() == list(range(8))
    signed = from_compressed_tensors(words(0xC5AF9870, 1, 1), column(1, n=1))
    assert through_the_kernel(signed, device)[0].tolist() == [-8, -1, 0, 1, 7, 2, -3, 4]
    mx = from_mxfp4(torch.tensor([[[0x72, 0x9D] * 8]]).byte(), torch.tensor([[124]]).byte())
    assert through_the_kernel(mx, device)[0, :4].tolist() == [0.125, 0.75, -0.375, -0.0625]


@pytest.mark.parametrize(
    ("q", "qzeros", "scales", "options", "expected"),
    [
        (8, 0x88888888, [1], {"version": 2}, 0),
        (1, 0, [1], {"version": 2}, 128),
        (9, 0x77777777, [1], {}, 128),
        (9, 0x77777777, [1, 2], {"g_idx": torch.arange(128) % 2}, 192),  # one of two shards
    ],
)
def test_gptq_inputs_that_have_broken_others(device, q, qzeros, scales, options, expected):
    packed = from_gptq(
        words(q * 0x11111111, 16, 128), words(qzeros, len(scales), 16), column(*scales, n=128), **options
    )
    assert grouped_gemm(torch.ones(2, 128).half().to(device), packed.to(device)).unique().tolist() == [expected]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_exact_with_every_preset(device, name, dtype):
    packed, weights = checkpoint(name, device)
    assert torch.equal(packed.dequantize().cpu(), weights)
    for preset in presets(dtype, device, weights=packed):
        assert multiplies(packed, weights, dtype, preset=preset)
    assert multiplies(packed, weights, dtype, k_batch=3)


@pytest.mark.parametrize(
    ("name", "n", "k", "size", "dtype"),
    [
        ("gptq2", 8, 360, 32, torch.bfloat16),
        ("gptq2", 8, 192, 128, torch.float16),
        ("gptq1", 136, 200, 64, torch.float32),
        ("gptq1", 9, 197, 128, torch.float16),
        ("awq", 16, 288, 96, torch.float16),
        ("awq", 8, 33, 33, torch.bfloat16),
        ("act_order", 8, 512, 256, torch.float16),
        ("asymmetric", 13, 100, 100, torch.float32),
        ("symmetric", 1, 2304, 256, torch.float16),
    ],
)
def test_any_sizes_blocks_and_types_of_scale(device, name, n, k, size, dtype):
    assert multiplies(*checkpoint(name, device, n, k, size, dtype))


def test_gptqs_version_is_asked_for_unless_the_weights_are_symmetric():
    qweight = words(0x76543210, 1, 8)
    for qzeros in (words(0x77777777, 1, 1), words(0x88888888, 1, 1), None, words(0, 0)):
        assert from_gptq(qweight, qzeros, column(0.5)).dequantize()[0, 0, 0] == -4
    with pytest.raises(ValueError, match="does not show GPTQ's version; give version=2 if"):
        from_gptq(qweight, words(0x88888788, 1, 1), column(0.5))


def test_a_group_size_is_asked_for_only_if_the_shapes_allow_two():
    def gptq(k, scales, **options):
        return (from_gptq(words(0x99999999, k // 8, 8), None, column(*scales), **options).dequantize()[0, 0] == 1).sum()

    def awq(k):
        return (from_awq(words(0x11111111, k, 1), words(0, 2, 1), column(1, 2)).dequantize()[0, 0] == 1).sum()

    assert [gptq(192, [1, 2], group_size=size) for size in (96, np.int64(128))] == [96, 128]
    assert [gptq(320, [1, 2, 3]), gptq(192, [1]), awq(192)] == [128, 192, 96]
    with pytest.raises(ValueError, match="may have 96 or 128 elements; give the checkpoint's group_size"):
        gptq(192, [1, 2])
    with pytest.raises(ValueError, match="may have 48 or 64 elements"):
        awq(96)


def test_tensors_may_have_the_dtypes_of_current_checkpoints():
    blocks, scales = torch.randint(256, (2, 4, 32), dtype=torch.uint8), torch.randint(120, 130, (2, 4, 2)).byte()
    expected = from_mxfp4(blocks, scales).dequantize()
    for dtype in (torch.int8, torch.float4_e2m1fn_x2):
        assert torch.equal(from_mxfp4(blocks.view(dtype), scales.view(torch.float8_e8m0fnu)).dequantize(), expected)
    values, zero_points = words(0xC5AF9870, 8, 4), torch.arange(-8, 8, 2, dtype=torch.int8)[:, None]
    expected = from_compressed_tensors(values, column(1).T, in_words(zero_points.long() + 8, 0)).dequantize()
    assert torch.equal(
        from_compressed_tensors(values.view(torch.uint32), column(1).T, zero_points).dequantize(), expected
    )


def test_act_order_with_counts_and_strided_rows(device):
    packed, weights = checkpoint("act_order", device)
    a, counts = torch.randint(-4, 5, (3, 4, 330)).half()[..., 3:323], torch.tensor([2, 0, 4], dtype=torch.int32)
    out = grouped_gemm(a.to(device), packed, counts=counts.to(device), out=torch.zeros(3, 4, 20, device=device))
    assert torch.equal(out.cpu(), a.float() @ weights.mT * (torch.arange(4) < counts[:, None])[..., None])


def test_shards_of_act_order_may_differ_in_their_counts(device):
    g_idx = torch.stack([torch.arange(64) % 5, torch.arange(64) // 60 + 3, torch.zeros(64).long()])
    scales = column(1, 2, 3, 4, 5).expand(3, -1, -1)
    packed = from_gptq(words(0x99999999, 3, 8, 8), None, scales, g_idx).to(device)
    assert multiplies(packed, (g_idx + 1.0)[:, None].expand(3, 8, 64))


@pytest.mark.parametrize("name", ["gptq1", "mxfp4"])
def test_sliced_results_repeat_bit_for_bit(device, name):
    packed, _ = checkpoint(name, device, k=4096, groups=1)
    a = torch.randn(2, 4096, device=device).bfloat16()
    first, *others = (grouped_gemm(a, packed, out_dtype=torch.float32) for _ in range(100 if device == "cuda" else 2))
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("size", [32, 128, 2880])
@pytest.mark.parametrize("name", FORMATS)
def test_packing_adds_at_most_five_percent(name, size):
    n, k = 256, 2880
    packed, _ = checkpoint(name, "cpu", n, k, size, groups=1)
    bytes_a_block = {"mxfp4": 1, "symmetric": 2}.get(name, 2.5)
    original = (
        n * k / 2 + n * -(-k // (32 if name == "mxfp4" else size)) * bytes_a_block + 4 * k * (name == "act_order")
    )
    assert packed.nbytes <= 1.05 * original


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, r"version \(3\)"),
        ({"qweight": words(0, 8, 16)}, "qweight has shape"),
        ({"qweight": words(0, 2, 8, 8)}, "qweight has shape"),
        ({"qweight": torch.zeros(8, 8)}, "qweight has dtype"),
        ({"qweight": words(0, 8, 8).to("meta")}, "qweight is on meta, but scales is on cpu"),
        ({"qzeros": words(0, 3, 1)}, "qzeros has shape"),
        ({"scales": words(1, 2, 8)}, "scales has dtype"),
        ({"scales": torch.ones(8)}, "scales has shape"),
        ({"scales": column(1, 1, 1), "qzeros": None}, "scales has 3 groups along K, which does not suit K = 64"),
        ({"group_size": 16}, "group_size = 16"),
        ({"g_idx": torch.arange(64) // 31}, r"g_idx\[62\] is 2, but scales has 2 groups"),
        ({"g_idx": torch.arange(64) // 32 - 1}, r"g_idx\[0\] is -1"),
        ({"g_idx": torch.zeros(32).int()}, "g_idx has shape"),
        ({"g_idx": torch.zeros(64)}, "g_idx has dtype"),
    ],
)
def test_a_bad_gptq_tensor_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        from_gptq(**{"qweight": words(0, 8, 8), "qzeros": words(0x77777777, 2, 1), "scales": column(1, 1)} | change)


def test_other_bad_tensors_are_named(device):
    packed, _ = checkpoint("awq", device, groups=1)
    a = torch.ones(2, 320, device=device).half()
    for call, message in (
        (lambda: from_awq(words(0, 64, 2), words(0, 2, 1), column(1, 1)), "qweight has shape"),
        (lambda: from_compressed_tensors(words(0, 2, 8), column(1, 1, n=2), words(0, 2, 2)), "weight_zero_point has"),
        (lambda: from_mxfp4(torch.ones(2, 3, 16).byte(), torch.ones(2, 4).byte()), "blocks has shape"),
        (lambda: grouped_gemm(a[:, :319], packed), r"\[2, 319\] and \[1, 20, 320\]"),
        (lambda: grouped_gemm(a.to(torch.int8), packed), "a has dtype"),
        (lambda: grouped_gemm(a, packed, b_scale=torch.ones(1)), "b_scale"),
        (lambda: grouped_gemm(a, packed.to("meta")), "b is on meta"),
        (lambda: presets(torch.float8_e4m3fn, device, weights=packed), "weights must be PackedWeights, and dtype"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
