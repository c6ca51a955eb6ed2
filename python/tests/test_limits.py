"""Past a limit a call is refused before anything is allocated. Expanded tensors are huge, but hold one element."""

import re
from pathlib import Path

import pytest
import torch

from quilt_gemm import _checks, from_gptq, fused_moe, grouped_gemm


def huge(*shape, dtype=torch.bfloat16):
    return torch.zeros((), dtype=dtype).expand(shape)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ((2**30 + 1, 8), (1, 2**9, 8), "the number of rows"),
        ((2**9, 8), (1, 2**30 + 1, 8), "N"),
        ((2**9, 2**30 + 1), (1, 8, 2**30 + 1), "K"),
        ((2**20 + 1, 2**10, 8), (2**20 + 1, 2**9, 8), "the number of groups"),
        ((2**30, 8), (1, 2**30, 8), "the size of a, b or the result"),
        ((2**20, 2**11, 8), (2**20, 2, 8), "the number of rows"),
        ((2**20, 1, 8), (2**20, 2**17, 8), "the number of tiles of 16 x 64, times k_batch"),
    ],
)
def test_a_product_past_a_limit_is_refused(a, b, message):
    with pytest.raises(ValueError, match=rf"^{message} \(\d+\) is above the limit"):
        grouped_gemm(huge(*a), huge(*b))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"experts": 2**20 + 1}, "the number of experts"),
        ({"top_k": 1025}, "top_k"),
        ({"hidden": 2**24 + 1}, "H"),
        ({"width": 2**24 + 1}, "I"),
        ({"tokens": 2**30}, "tokens times top_k"),
        ({"tokens": 2**28}, "tokens times top_k times the wider of H and 2 I"),
        ({"tokens": 1, "top_k": 1024, "hidden": 2**20}, "top_k times the wider of H and 2 I"),
    ],
)
def test_a_layer_past_a_limit_is_refused(sizes, message):
    usual = {"tokens": 2**16, "top_k": 2, "experts": 4, "hidden": 2**10, "width": 2**10}
    tokens, top_k, experts, hidden, width = (usual | sizes).values()
    weights = huge(experts, 2 * width, hidden), huge(experts, hidden, width)
    with pytest.raises(ValueError, match=rf"^{message} \(\d+\) is above the limit"):
        fused_moe(huge(tokens, hidden), *weights, huge(tokens, top_k), huge(tokens, top_k, dtype=torch.int32))


def test_too_many_slices_and_too_large_a_checkpoint_are_refused():
    with pytest.raises(ValueError, match=r"times k_batch \(\d+\) is above the limit"):
        grouped_gemm(huge(2**20, 2**19), huge(1, 2**20, 2**19), k_batch=64)
    with pytest.raises(ValueError, match=r"^K \(\d+\) is above the limit"):
        from_gptq(huge(2**37, 8, dtype=torch.int32), None, huge(1, 8))


@pytest.mark.parametrize("name", ["Extent", "Groups", "LayerWidth", "LayerElements", "Tiles", "TokenElements", "TopK"])
def test_the_limits_are_those_of_the_headers(name):
    header = (Path(__file__).resolve().parents[2] / "include/quilt/core/limits.hpp").read_text()
    shift, value = re.search(rf"kMax{name} = (std::int64_t.1. << )?(\d+);", header).groups()
    ours = getattr(_checks, "MAX" + re.sub("([A-Z])", r"_\1", name).upper())
    assert ours == (1 << int(value) if shift else int(value))
