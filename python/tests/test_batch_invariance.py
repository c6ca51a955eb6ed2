"""With batch_invariant, a token's bits do not depend on the other tokens, their number or their order."""

import pytest
import torch
from test_fused_moe import PAIRS, Layer, Matrix

from bench.problem import native_fp8
from quilt_gemm import grouped_gemm


def batches(tokens, device):
    """Lone tokens, and shuffled batches that take every height of tile."""
    sizes = (1, 20) if device == "cpu" else (1, 1, 1, 2, 9, 17, 64, 130, 300, 700, tokens)
    return [torch.randperm(tokens, device=device)[:size] for size in sizes]


@pytest.mark.parametrize(("kind", "dtype"), PAIRS[:-1])
def test_the_layer(device, kind, dtype):
    shape, tokens = ((2, 2, 2080, 128), 80) if device == "cpu" else ((8, 2, 4096, 3072), 2048)
    layer = Layer(device, kind, dtype, shape, tokens, bias=True, batch_invariant=True)
    whole = layer.run()
    layer.check(whole)
    for batch in batches(tokens, device):
        some = {name: layer.args[name][batch] for name in ("x", "topk_weights", "topk_ids")}
        assert torch.equal(layer.run(**some), whole[batch])


@pytest.mark.parametrize(
    ("kind", "k"),
    [
        ("plain", 8208),
        ("plain", 2100),
        ("blocks", 8208),
        ("channels", 8208),
        ("channels", 360),
        ("int4", 8192),
        ("mxfp4", 4096),
    ],
)
def test_a_product(device, kind, k):
    torch.manual_seed(0)
    tokens, n = (80, 32) if device == "cpu" else (4096, 1280)
    b = Matrix.make(kind, torch.bfloat16, device, 3, n, k)
    a = torch.randn(tokens, k, device=device).to(torch.bfloat16 if b.scale is None else native_fp8(device))
    a_scale = torch.rand(tokens, -(-k // 128) if kind == "blocks" else 1, device=device)
    owners = torch.randint(3, (tokens,), device=device)

    def run(batch):
        batch = batch[owners[batch].argsort(stable=True)]
        scales = {} if b.scale is None else {"a_scale": a_scale[batch], "b_scale": b.scale}
        offsets = owners[batch].bincount(minlength=3).cumsum(0)
        rows = a.view(torch.uint8)[batch].view(a.dtype)
        return batch, grouped_gemm(rows, b.given, offsets, **scales, out_dtype=torch.float32, batch_invariant=True)

    order, whole = run(torch.arange(tokens, device=device))
    whole = whole[order.argsort()]
    for batch in batches(tokens, device):
        order, result = run(batch)
        assert torch.equal(result, whole[order])
