import pytest
import torch

from bench import profiler
from bench.workloads import Workload
from quilt_gemm import _library, _plan, grouped_gemm, presets


@pytest.fixture
def follow(monkeypatch):
    """Names a tuning file, as if the process had started with it."""

    def name(path):
        monkeypatch.setenv("QUILT_TUNING", str(path))
        _library.library_of.cache_clear()
        _plan._plans.clear()

    yield name
    name("")


def test_saved_winners_are_followed_for_their_shapes_alone(device, follow, tmp_path):
    def prefill_wins(problem, field):
        assert all(problem.error(contender.run()) < contender.tolerance for contender in field)
        return {contender.name: int(contender.name != "prefill") for contender in field}

    rows = [Workload("long", "other", 64, 6160, (1,)), Workload("layer", "other", 256, 128, (2, 2), top_k=2)]
    for row in rows:
        profiler.save([row], "bf16", prefill_wins, tmp_path / "tuning.txt", device)
    chip = presets(device=device)["prefill"].split()[0]
    lines = [f"{chip} {line} prefill" for line in ("bf16 1 64 6160 1", "bf16 2 256 128 4", "bf16_gated 2 256 128 4")]
    assert (tmp_path / "tuning.txt").read_text().splitlines() == ["quilt-tuning 1", *lines]

    # By the rules, stream-K cuts such a lone tile, which changes its last bits.
    a, b = (torch.randn(shape, device=device).bfloat16() for shape in [(1, 6160), (1, 64, 6160)])

    def takes_prefill(weights):
        return torch.equal(*(grouped_gemm(a, weights, out_dtype=torch.float32, preset=p) for p in (None, "prefill")))

    assert not takes_prefill(b)
    follow(tmp_path / "tuning.txt")
    assert takes_prefill(b)
    assert not takes_prefill(b[:, :48])


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "QUILT_TUNING cannot be read"), ("quilt-tuning 1\ngfx942 bf16 8", "QUILT_TUNING: line 2 must be a chip")],
)
def test_a_bad_tuning_file_is_named(device, follow, tmp_path, text, message):
    if text is not None:
        (tmp_path / "tuning.txt").write_text(text)
    follow(tmp_path / "tuning.txt")
    with pytest.raises(ValueError, match=message):
        presets(device=device)


def test_the_profiler_adds_to_no_other_file(capsys, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit):
        profiler.parse(["--n", "8", "--k", "8", "--rows", "1", "--save", str(path)])
    assert "is no tuning file" in capsys.readouterr().err
