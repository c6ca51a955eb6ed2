import io

import pytest
import torch
from test_fused_moe import Layer

import quilt_gemm


def test_the_format_is_panels_of_16_rows_in_chunks_of_16_bytes():
    weights = torch.arange(2 * 32 * 16).half().view(2, 32, 16)
    packed = quilt_gemm.preshuffle(weights)
    assert packed.values.flatten()[[0, 7, 8, 127, 128, 256, 512]].tolist() == [0, 7, 16, 247, 8, 256, 512]
    assert packed.state_dict()["header"].tolist() == [1, 2, 16, 0, 0, 0, 0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_they_are_saved_with_a_module_and_never_cast(dtype):
    weights = torch.randn(2, 48, 32).to(dtype).mT
    saved, loaded = (torch.nn.ModuleDict({"w": quilt_gemm.preshuffle(w)}) for w in (weights, torch.zeros_like(weights)))
    file = io.BytesIO()
    torch.save([saved.half().state_dict(), saved.w], file)
    state, whole = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    loaded.load_state_dict(state)
    for packed in (loaded.w, whole):
        assert packed.values.dtype == dtype
        assert torch.equal(packed.dequantize(), weights.float())
    with pytest.raises(ValueError, match="format version 2"):
        quilt_gemm.PackedWeights.from_state_dict(whole.state_dict() | {"header": torch.tensor([2, 2, 48, 0, 0, 0, 0])})


@pytest.mark.parametrize("shape", [(2, 24, 8), (2, 16, 12), (16, 8)])
def test_a_shape_that_is_not_whole_panels_is_refused(shape):
    with pytest.raises(ValueError, match="N a multiple of 16 and K of 8"):
        quilt_gemm.preshuffle(torch.zeros(shape, dtype=torch.float16))


@pytest.mark.parametrize("preset", ["prefill", "decode"])
def test_grouped_gemm_is_exact(device, preset):
    a, b = (torch.randint(-2, 3, shape, device=device).bfloat16() for shape in [(150, 200), (2, 144, 200)])
    offsets = torch.tensor([3, 150], device=device)
    result = quilt_gemm.grouped_gemm(a, quilt_gemm.preshuffle(b), offsets, preset=preset)
    assert torch.equal(result, torch.cat([a[:3].float() @ b[0].float().T, a[3:].float() @ b[1].float().T]).bfloat16())


@pytest.mark.parametrize(("tokens", "interleaved"), [(5, False), (150, False), (5, True)])
def test_the_layer_takes_ups_that_start_inside_a_panel(device, tokens, interleaved):
    layer = Layer(device, shape=(2, 2, 160, 136), tokens=tokens, bias=True, interleaved=interleaved)
    w13, w2 = (quilt_gemm.preshuffle(layer.args[name]) for name in ("w13", "w2"))
    layer.check(layer.run(w13=w13, w2=w2))
    with pytest.raises(ValueError, match=r"w2 is torch\.bfloat16, but w13 is preshuffled"):
        layer.run(w13=w13)
