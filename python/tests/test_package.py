"""The package as it is distributed, and the names that it promises."""

import importlib.metadata
import inspect
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch

import quilt_gemm

ROOT = Path(__file__).resolve().parents[2]
# Add to these; never change what they already say.
PROMISED = {
    "backends": "",
    "grouped_gemm": "a b offsets * counts a_scale b_scale out out_dtype k_batch expected_rows preset batch_invariant "
    "recipe",
    "fused_moe": "x w13 w2 topk_weights topk_ids * w13_scale w2_scale activation interleaved w13_bias w2_bias "
    "expert_map shard_start max_workgroups expected_rows w13_blocks max_workspace_bytes batch_invariant "
    "activation_format weigh_inputs summed out x_scale activation_scale shared_experts shared_weights counts "
    "out_dtype workspace recipe",
    "weight_gradient": "gradient a offsets * out_dtype add_to recipe",
    "Checkpoint": "folder",
    "Checkpoint.load": "self layer device * experts activation",
    "from_nvfp4": "weight_packed weight_scale weight_global_scale",
    "Activation": "function * gated alpha limit limit_after up_offset gate_cap up_cap",
    "presets": "dtype device * weights",
    "from_gptq": "qweight qzeros scales g_idx * version group_size",
    "from_awq": "qweight qzeros scales * group_size",
    "from_compressed_tensors": "weight_packed weight_scale weight_zero_point weight_g_idx * group_size",
    "from_mxfp4": "blocks scales",
    "preshuffle": "weights",
    "ocp_to_fnuz": "weight scale",
    "PackedWeights.to": "self device non_blocking",
    "PackedWeights.cpu": "self",
    "PackedWeights.cuda": "self",
    "PackedWeights.dequantize": "self",
    "PackedWeights.state_dict": "self",
    "PackedWeights.from_state_dict": "state",
}


@pytest.mark.parametrize("name", sorted({*PROMISED, *quilt_gemm.__all__} - {"PackedWeights"}))
def test_every_public_function_keeps_its_parameters(name):
    function = quilt_gemm
    for part in name.split("."):
        function = getattr(function, part)
    parameters = inspect.signature(function).parameters.values()
    positional, _, keywords = (part.split() for part in PROMISED[name].partition("*"))
    assert [each.name for each in parameters if each.kind != each.KEYWORD_ONLY][: len(positional)] == positional
    assert set(keywords) <= {each.name for each in parameters}


def test_it_names_its_back_ends(device):
    chips = quilt_gemm.backends()[device]
    assert quilt_gemm.presets(device=device)["decode"].split()[0] in chips


def test_the_version_is_the_same_everywhere():
    assert quilt_gemm.__version__ == importlib.metadata.version("quilt-gemm")
    assert f"project(quilt VERSION {quilt_gemm.__version__} " in (ROOT / "CMakeLists.txt").read_text()
    assert f"\n## {quilt_gemm.__version__}\n" in (ROOT / "CHANGELOG.md").read_text()


def test_another_kind_of_device_is_refused():
    with pytest.raises(ValueError, match="on a meta device, for which quilt_gemm has no back end"):
        quilt_gemm.presets(device=torch.device("meta"))


def test_an_sdist_makes_a_typed_wheel_with_every_header(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("quilt_gemm-*-py3-none-any.whl")
    headers = {f"quilt_gemm/{path.relative_to(ROOT)}" for path in ROOT.glob("include/**/*.hpp")}
    assert {"quilt_gemm/py.typed", "quilt_gemm/native/entry.hpp", *headers} <= {*zipfile.ZipFile(wheel).namelist()}
