import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.problem import native_fp8
from quilt_gemm import grouped_gemm, ocp_to_fnuz, presets

OCP, FNUZ = torch.float8_e4m3fn, torch.float8_e4m3fnuz
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def blocks(size):
    return -(-size // 128)


class Case:
    """Small integers and scales that are powers of two, so that results are exact."""

    def __init__(self, device, rows=(5, 0, 40), n=136, k=272, dtype=OCP, mode="blocks"):
        if device == "cuda" and dtype in (OCP, FNUZ):
            dtype = native_fp8(device)  # a GPU has one flavour
        draw = torch.Generator().manual_seed(0)
        m, groups = sum(rows), len(rows)
        self.rows, self.mode = list(rows), mode
        self.a, self.b = (
            torch.randint(-4, 5, shape, generator=draw).to(dtype).to(device) for shape in [(m, k), (groups, n, k)]
        )
        self.offsets = torch.tensor(rows, dtype=torch.int32).cumsum(0).int().to(device)
        shapes = {
            "none": [],
            "tensor": [(), (groups,)],
            "rowcol": [(m,), (groups, n)],
            "tensor/column": [(), (groups, n)],
            "row/tensor": [(m,), (groups,)],
            "blocks": [(m, blocks(k)), (groups, blocks(n), blocks(k))],
        }[mode]
        self.a_scale, self.b_scale = [
            (2.0 ** torch.randint(-1, 2, shape, generator=draw)).to(device) for shape in shapes
        ] or [None, None]

    def expected(self):
        a, b = self.a.double(), self.b.double()
        _, n, k = b.shape
        if self.mode == "blocks":
            a = a * self.a_scale.repeat_interleave(128, 1)[:, :k]
            b = b * self.b_scale.repeat_interleave(128, 1).repeat_interleave(128, 2)[:, :n, :k]
        elif self.mode != "none":
            a, b = a * self.a_scale.reshape(-1, 1), b * self.b_scale.reshape(len(b), -1, 1)
        return torch.cat([x @ w.T for x, w in zip(a.split(self.rows), b, strict=True)]).float()

    def run(self, **changes):
        names = ("a", "b", "offsets", "a_scale", "b_scale")
        return grouped_gemm(**{name: getattr(self, name) for name in names} | changes)


@pytest.mark.parametrize(
    ("dtype", "mode", "out_dtype"),
    [
        *((OCP, mode, torch.bfloat16) for mode in ("tensor", "rowcol", "blocks")),
        (OCP, "rowcol", torch.float32),
        (OCP, "blocks", torch.float16),
        (OCP, "blocks", torch.float32),
        (FNUZ, "tensor", torch.float16),
        (FNUZ, "blocks", torch.bfloat16),
        (torch.float16, "none", torch.float16),
        (torch.bfloat16, "none", torch.bfloat16),
        (torch.bfloat16, "none", torch.float32),
    ],
)
@pytest.mark.parametrize("rows", [(5, 0, 40), (150, 1)])
def test_every_type_and_mode_is_exact(device, rows, dtype, mode, out_dtype):
    case = Case(device, rows, dtype=dtype, mode=mode)
    assert torch.equal(case.run(out_dtype=out_dtype), case.expected().to(out_dtype))


@pytest.mark.parametrize("mode", ["none", "tensor/column", "row/tensor"])
def test_fp8_scales_may_be_mixed_or_absent(device, mode):
    case = Case(device, mode=mode)
    assert torch.equal(case.run(), case.expected().bfloat16())


@pytest.mark.parametrize(("rows", "n", "k"), [((0, 0), 8, 16), ((3, 2), 0, 16), ((3, 2), 8, 0), ((1,), 1, 1)])
def test_sizes_may_be_zero_or_one(device, rows, n, k):
    case = Case(device, rows, n, k)
    assert torch.equal(case.run(), case.expected().bfloat16())


def test_the_result_has_the_dtype_of_a(device):
    for dtype, total in ((torch.float16, 257), (torch.bfloat16, 256)):
        result = grouped_gemm(*(torch.ones(shape, dtype=dtype, device=device) for shape in [(1, 257), (1, 1, 257)]))
        assert (result.dtype, result.item()) == (dtype, total)


@pytest.mark.parametrize("table", ["offsets", "counts"])
@pytest.mark.parametrize("n", [7, 136])
def test_rows_of_no_group_are_zeros_in_a_new_result(device, table, n):
    a, b = (torch.ones(shape, dtype=torch.bfloat16, device=device) for shape in [(2, 300, 16), (2, n, 16)])
    a, used = (a.flatten(0, 1), 5) if table == "offsets" else (a, 2)
    for _ in range(3):
        torch.full((*a.shape[:-1], n), 7, dtype=a.dtype, device=device)  # the allocator's next block
        result = grouped_gemm(a, b, **{table: torch.tensor([2, 5], dtype=torch.int32, device=device)})
        assert result.flatten(0, -2)[:, 0].tolist()[:300] == [16] * used + [0] * (300 - used)
        assert result.count_nonzero() == n * (5 if table == "offsets" else 7)
    assert not grouped_gemm(a.flatten(0, -2), b[:0], torch.zeros(0, dtype=torch.int32, device=device)).any()


@pytest.mark.parametrize("offsets", [[130, 0, 70], [-1, 5, 200], [130, 130, 201], [130, 2**32 + 130, 200]])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_bad_offsets_are_refused_on_the_cpu_and_give_nan_on_a_gpu(device, offsets, dtype):
    case, out = Case(device, (130, 0, 70)), torch.ones(200, 136, dtype=dtype, device=device)
    offsets = torch.tensor(offsets, device=device)
    offsets = offsets.int() if offsets.max() < 2**31 else offsets
    if device == "cpu":
        with pytest.raises(ValueError, match=r"offsets\[\d\] is .* cumulative ends"):
            case.run(offsets=offsets, out=out)
        assert (out == 1).all()
    else:
        assert case.run(offsets=offsets, out=out).isnan().all()
        assert case.run(offsets=offsets).isnan().all()


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint32, torch.int16])
def test_tables_and_counts_may_be_any_integers(device, dtype):
    case = Case(device, (20, 20, 20))
    expected, counts = case.expected().bfloat16(), torch.tensor([20, 20, 20], device=device).to(dtype)
    assert torch.equal(
        case.run(offsets=case.offsets.to(dtype), k_batch=np.int64(2), expected_rows=np.int32(9)), expected
    )
    stacked = {name: getattr(case, name).unflatten(0, (3, 20)) for name in ("a", "a_scale")}
    assert torch.equal(case.run(**stacked, offsets=None, counts=counts).flatten(0, 1), expected)


@pytest.mark.parametrize("k", [64, 272])
@pytest.mark.parametrize("mode", ["rowcol", "row/tensor", "tensor/column", "tensor"])
def test_scales_may_keep_dimensions_of_one(device, mode, k):
    case = Case(device, k=k, mode=mode)
    result = case.run(a_scale=case.a_scale.reshape(-1, 1), b_scale=case.b_scale.reshape(3, -1, 1))
    assert torch.equal(result, case.expected().bfloat16())


@pytest.mark.parametrize("mode", ["rowcol", "blocks"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e8m0fnu, torch.uint8])
def test_scales_may_be_narrow_floats_or_e8m0(device, mode, dtype):
    case = Case(device, mode=mode)
    stored = torch.float8_e8m0fnu if dtype == torch.uint8 else dtype
    scales = {name: getattr(case, name).to(stored).view(dtype) for name in ("a_scale", "b_scale")}
    assert torch.equal(case.run(**scales), case.expected().bfloat16())


@pytest.mark.parametrize("b_dtype", [torch.float32, torch.bfloat16])
def test_autocast_takes_float32(device, b_dtype):
    case = Case(device, dtype=torch.float32, mode="none")
    with torch.autocast(device, torch.bfloat16):
        result = case.run(b=case.b.to(b_dtype))
    assert result.dtype == torch.bfloat16
    assert torch.equal(result, case.expected().bfloat16())


@pytest.mark.parametrize("out_first", [False, True])
def test_out_and_a_may_be_different_columns_of_one_buffer(device, out_first):
    case = Case(device, dtype=torch.bfloat16, mode="none")
    buffer = torch.zeros(45, 272 + 136, dtype=torch.bfloat16, device=device)
    out, a = (buffer[:, :136], buffer[:, 136:]) if out_first else (buffer[:, 272:], buffer[:, :272])
    assert torch.equal(case.run(a=a.copy_(case.a), out=out), case.expected().bfloat16())
    with pytest.raises(ValueError, match="out overlaps a"):
        case.run(a=a, out=buffer[:, 1:137] if out_first else buffer[:, 271:-1])


@needs_gpu
def test_no_content_of_a_workspace_changes_a_later_result():
    """The words are those with which release 0.1.0 marked its counter as cleared."""
    a, b = (torch.randint(-2, 3, shape, device="cuda").bfloat16() for shape in [(60_000, 512), (256, 1024, 512)])
    offsets = torch.linspace(0, 60_000, 257, device="cuda")[1:].int()
    expected, out = grouped_gemm(a, b, offsets), a.new_empty(60_000, 1024)
    dirt = torch.tensor([4000, 0xFFD7A5C3, 0x7FB1E96D, 0xFF8F7F2B], device="cuda").int()
    for _ in range(3):
        torch.cuda.empty_cache()
        blocks = [dirt.repeat(size // 16) for size in (512, 2**20, 2**25)]  # the allocator hands these out next
        del blocks
        assert torch.equal(grouped_gemm(a, b, offsets, out=out.fill_(torch.nan)), expected)


def test_no_groups_and_one_group_without_offsets(device):
    case = Case(device, (7,), dtype=torch.bfloat16, mode="none")
    assert torch.equal(case.run(offsets=None), case.expected().bfloat16())
    assert grouped_gemm(case.a[:0], case.b[:0], case.offsets[:0]).shape == (0, 136)


@pytest.mark.parametrize("k_batch", [2, 1000])
def test_any_k_batch_is_exact(device, k_batch):
    case = Case(device, k=640)
    assert torch.equal(case.run(k_batch=k_batch), case.expected().bfloat16())


@pytest.mark.parametrize("mode", ["tensor", "rowcol", "blocks"])
def test_counts_leave_idle_rows_alone(device, mode):
    case = Case(device, (20, 20, 20), mode=mode)
    counts = torch.tensor([3, 0, 99], dtype=torch.int32, device=device)
    out = torch.full((3, 20, 136), -1.0, device=device)
    a_scale = case.a_scale.unflatten(0, (3, 20)) if case.a_scale.dim() else case.a_scale
    assert case.run(a=case.a.view(3, 20, -1), a_scale=a_scale, offsets=None, counts=counts, out=out) is out
    live = torch.arange(20, device=device) < counts[:, None]
    assert torch.equal(out, torch.where(live[..., None], case.expected().view(3, 20, -1), -1))


@st.composite
def layouts(draw):
    """A function that gives a tensor's values other strides: dimensions in any order, with gaps and steps."""
    keys = draw(st.permutations(range(3)))
    steps, gaps = (
        draw(st.lists(st.sampled_from(choices), min_size=3, max_size=3)) for choices in ([1, 1, 2], [0, 1, 16])
    )

    def restride(tensor):
        order = sorted(range(tensor.dim()), key=keys.__getitem__)
        room = tensor.new_empty([tensor.shape[d] * steps[d] + gaps[d] for d in order])
        room = room.permute([order.index(d) for d in range(tensor.dim())])
        return room[tuple(slice(gaps[d], None, steps[d]) for d in range(tensor.dim()))].copy_(tensor)

    return restride


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.sampled_from([0, 1, 2, 17]), min_size=1, max_size=3),
    n=st.sampled_from([1, 8, 130]),
    k=st.sampled_from([1, 48, 257]),
    mode=st.sampled_from(["tensor", "rowcol", "blocks"]),
    restrides=st.lists(layouts(), min_size=6, max_size=6),
)
def test_any_strides_give_the_right_result(device, rows, n, k, mode, restrides):
    case = Case(device, rows, n, k, mode=mode)
    tensors = {name: getattr(case, name) for name in ("a", "b", "offsets", "a_scale", "b_scale")}
    tensors["out"] = torch.zeros(sum(rows), n, device=device)
    changed = {name: restride(tensor) for (name, tensor), restride in zip(tensors.items(), restrides, strict=True)}
    case.run(**changed)
    assert torch.equal(changed["out"], case.expected())


def test_expanded_tensors_give_the_right_result(device):
    case = Case(device)
    for name in ("a", "b", "a_scale", "b_scale"):
        setattr(case, name, getattr(case, name)[:1].expand_as(getattr(case, name)))
    assert torch.equal(case.run(), case.expected().bfloat16())


def test_lazily_negated_tensors_give_the_right_result(device):
    case = Case(device, mode="rowcol")
    negated = torch.complex(case.a_scale, case.a_scale).conj().imag
    assert torch.equal(case.run(a_scale=negated), -case.expected().bfloat16())


BAD = [
    (lambda c: {"a": c.a.float()}, "a has dtype torch.float32"),
    (lambda c: {"a": [1.0]}, "a must be a dense tensor"),
    (lambda c: {"b": c.b.view(FNUZ)}, "b has dtype torch.float8_e4m3fnuz"),
    (lambda c: {"b": c.b.to("meta")}, "b is on meta"),
    (lambda c: {"b": c.b[..., :100]}, r"\[45, 272\] and \[3, 136, 100\]"),
    (lambda c: {"offsets": None}, "offsets is needed"),
    (lambda c: {"offsets": c.offsets.float()}, "offsets has dtype torch.float32"),
    (lambda c: {"a_scale": None}, "b_scale is given without a_scale"),
    (lambda c: {"b_scale": None}, "a_scale is given without b_scale"),
    (lambda c: {"offsets": c.offsets[:2]}, r"offsets has shape \[2\], but must have \[3\]"),
    (lambda c: {"counts": c.offsets}, "counts goes with an a of 3 dimensions"),
    (lambda c: {"a_scale": c.a_scale[:, :2]}, r"a_scale has shape \[45, 2\]"),
    (lambda c: {"b_scale": c.b_scale[:, 0, 0]}, r"b_scale has shape \[3\], but must have \[3, 2, 3\]"),
    (lambda c: {"b_scale": c.b_scale.double()}, "b_scale has dtype torch.float64"),
    (lambda c: {"a": c.a.half(), "b": c.b.half()}, "_scale goes with FP8 or int8"),
    (lambda c: {"k_batch": 0}, r"k_batch \(0\)"),
    (lambda c: {"out_dtype": torch.int8}, "out_dtype"),
    (lambda c: {"out_dtype": torch.float16}, "out has dtype torch.float32"),
    (lambda c: {"out": c.out[1:]}, r"out has shape \[44, 136\]"),
    (lambda c: {"out": c.out[:1].expand(45, 136)}, "may overlap"),
    (lambda c: {"a_scale": c.out[:, :3]}, "out overlaps a_scale"),
]


@pytest.mark.parametrize(("spoil", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_arguments_are_named_and_nothing_is_written(device, spoil, message):
    case = Case(device)
    case.out = torch.ones(45, 136, device=device)
    with pytest.raises(ValueError, match=message):
        case.run(**{"out": case.out} | spoil(case))
    assert (case.out == 1).all()


def test_it_traces_as_one_graph(device):
    case = Case(device)
    compiled = torch.compile(lambda a: case.run(a=a) + 1, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(case.a), case.expected().bfloat16() + 1)


@needs_gpu
def test_the_wrong_fp8_is_refused_on_the_gpu():
    case = Case("cuda")
    with pytest.raises(ValueError, match="wrong flavour of FP8"):
        case.run(a=case.a.view(FNUZ), b=case.b.view(FNUZ))


@needs_gpu
def test_a_graph_replays_with_new_offsets_after_a_larger_eager_call():
    case, large = Case("cuda"), Case("cuda", (4096,))
    case.run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = case.run()
    assert torch.equal(large.run(), large.expected().bfloat16())
    case.rows = [0, 44, 1]
    case.offsets.copy_(torch.tensor(case.rows).cumsum(0))
    graph.replay()
    assert torch.equal(out, case.expected().bfloat16())


def test_every_preset_can_be_listed_and_forced(device):
    case = Case(device)
    listed = presets(case.a.dtype, device)
    assert {"prefill", "decode"} < set(listed)
    for name in listed:
        assert torch.equal(case.run(preset=name, out_dtype=torch.float32), case.expected())
    assert torch.equal(case.run(expected_rows=1000, out_dtype=torch.float32), case.expected())
    with pytest.raises(ValueError, match=f"preset .fast. is not one of {', '.join(listed)}"):
        case.run(preset="fast")


def test_ocp_to_fnuz_keeps_every_value_and_refuses_nan():
    codes = torch.tensor([0x7E, 0xF0, 0x80, 0x01], dtype=torch.uint8)
    weight, scale = ocp_to_fnuz(codes.view(OCP), torch.tensor(0.5))
    assert (weight.view(torch.uint8).tolist(), scale.item()) == ([0x7E, 0xF0, 0x00, 0x01], 1)
    finite = torch.tensor([code for code in range(256) if code & 0x7F != 0x7F], dtype=torch.uint8).view(OCP)
    weight, scale = ocp_to_fnuz(finite, torch.tensor(3.0))
    assert torch.equal(weight.float() * scale, finite.float() * 3)
    with pytest.raises(ValueError, match=r"weight\[0, 1\] is NaN"):
        ocp_to_fnuz(torch.tensor([[0, 0xFF]], dtype=torch.uint8).view(OCP), scale)
