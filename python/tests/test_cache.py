"""Kernels are compiled on first use, and whatever state the cache is in, a call is right or says what it lacks."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import quilt_gemm
from quilt_gemm import _cache, _compiler, precompile
from quilt_gemm._kernels import plain_kernel

pytestmark = pytest.mark.skipif("cpu" not in quilt_gemm.backends(), reason="this machine cannot build the simulator")
KERNEL = plain_kernel("grouped_gemm", torch.device("cpu"), torch.bfloat16)
PROGRAM = """
import torch, quilt_gemm
ones = torch.ones(1, 8, 24, dtype=torch.bfloat16)
print(quilt_gemm.grouped_gemm(ones, ones).unique().tolist())
"""


def start(cache, **settings):
    env = os.environ | {"QUILT_CACHE_DIR": str(cache)} | settings
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """Gives an empty cache, and lists the kernels that are built. Each build copies a real library."""
    library, built = _cache.store(KERNEL), []

    def build(kernel, _compiler, folder):
        built.append(kernel)
        return Path(shutil.copy(library, folder))

    monkeypatch.setattr(_cache, "build", build)
    monkeypatch.setenv("QUILT_CACHE_DIR", str(tmp_path / "the cache"))
    return built


def test_of_two_processes_one_compiles_and_then_no_compiler_is_needed(tmp_path):
    cache = tmp_path / "a cache"
    outputs = [process.communicate() for process in [start(cache), start(cache)]]
    assert [out for out, _ in outputs] == ["[24.0]\n"] * 2
    assert sorted("compiling grouped_gemm" in err for _, err in outputs) == [False, True]
    assert start(cache, CXX="no-such-compiler").communicate()[0] == "[24.0]\n"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:5000], lambda data: data[:-9] + b"x" * 9])
def test_a_damaged_library_is_compiled_again(builds, damage):
    path = _cache.store(KERNEL)
    whole = path.read_bytes()
    assert _cache.store(KERNEL) == path
    path.write_bytes(damage(whole))
    assert _cache.store(KERNEL).read_bytes() == whole
    assert builds == [KERNEL] * 2


def test_a_cache_that_cannot_be_written_is_read_and_then_done_without(builds, monkeypatch, capsys):
    def refuse(*_):
        raise PermissionError("read-only")

    path = _cache.store(KERNEL)
    monkeypatch.setattr(_cache.filelock, "FileLock", refuse)  # permissions do not stop root
    assert _cache.load(KERNEL).quilt_run
    assert builds == [KERNEL]
    path.unlink()
    assert _cache.load(KERNEL).quilt_run
    assert "cannot be written (read-only)" in capsys.readouterr().err
    assert not path.exists()


def test_a_file_in_the_place_of_the_cache_is_left_alone(builds, tmp_path):
    (tmp_path / "the cache").write_text("mine")
    assert _cache.load(KERNEL).quilt_run
    assert (tmp_path / "the cache").read_text() == "mine"


def test_another_compiler_gets_a_library_of_its_own(builds, monkeypatch):
    first = _cache.store(KERNEL)
    monkeypatch.setattr(_cache, "version_of", lambda _: "another")
    assert _cache.store(KERNEL) != first


def test_a_missing_compiler_is_named(builds, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "cpu" not in quilt_gemm.backends()
    with pytest.raises(RuntimeError, match=r"not in the cache .* needs a C\+\+20 compiler .* quilt_gemm.precompile"):
        _cache.load(KERNEL)


def test_a_compiler_that_fails_is_quoted(monkeypatch, tmp_path):
    (compiler := tmp_path / "cxx").write_text("#!/bin/sh\necho no boost here >&2; exit 1\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("QUILT_CACHE_DIR", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"(?s)could not compile .*libboost-context-dev.*no boost here"):
        _cache.load(KERNEL)
    assert not list(tmp_path.rglob("*.so"))


@pytest.mark.parametrize(
    ("config", "names"),
    [
        ({"torch_dtype": "float16"}, ["fp16-fp16-fp16"] * 2),
        (
            {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}},
            ["fp8fnuz_1x128-fp8fnuz_128x128-bf16", "fp8fnuz-fp8fnuz_128x128-bf16"],
        ),
        ({"quantization_config": {"quant_method": "mxfp4"}}, ["bf16-fp4_1x32_e8m0-bf16"] * 2),
        ({"quantization_config": {"quant_method": "awq"}}, ["bf16-int4_1x128_fp16-bf16", "bf16-int4_1x32-bf16"] * 2),
    ],
)
def test_precompile_builds_both_calls_for_a_model(builds, monkeypatch, tmp_path, config, names):
    monkeypatch.setattr(_compiler, "_find", lambda *_: Path(sys.executable))
    text = json.dumps({"text_config": {"torch_dtype": "bfloat16"}} | config)
    (tmp_path / "config.json").write_text(text, encoding="utf-8-sig")
    for _ in range(2):
        precompile.main([str(tmp_path), "--chips", "gfx942"])
    assert sorted(kernel.name.partition("-gfx942-")[2] for kernel in builds) == sorted(names)
    assert {kernel.function for kernel in builds} == {"grouped_gemm", "fused_moe"}


def test_precompile_builds_the_kernels_that_are_asked_for(builds, monkeypatch, tmp_path):
    stored = []
    monkeypatch.setattr(precompile, "store", stored.append)
    for settings in (
        {"quant_method": "mxfp4"},
        {"quant_method": "fp8", "weight_block_size": [128, 128], "scale_fmt": "ue8m0"},
    ):
        (tmp_path / "config.json").write_text(json.dumps({"dtype": "bfloat16", "quantization_config": settings}))
        precompile.main([str(tmp_path), "--chips", "gfx950", "--preshuffled", "--activation-formats", "mxfp8"])
    assert {(kernel.a.name, kernel.b.name) for kernel in stored if kernel.function == "fused_moe"} == {
        ("Bf16", "Fp4_1x32_E8m0"),
        ("Mx_Fp8Ocp", "Fp4_1x32_E8m0"),
        ("Fp8Ocp", "Preshuffled_Fp8Ocp_128x128"),
        ("Fp8Ocp", "Preshuffled_Fp8Ocp_128x128_E8m0"),
    }
    precompile.main([str(tmp_path), "--chips", "gfx950", "--training"])
    assert {"fused_moe_backward", "widen"} < {kernel.function for kernel in stored}


def test_what_precompile_builds_is_what_a_call_needs(builds, tmp_path):
    (tmp_path / "config.json").write_text('{"dtype": "bfloat16"}')
    precompile.main([str(tmp_path / "config.json"), "--chips", "cpu"])
    assert start(tmp_path / "the cache", CXX="no-such-compiler").communicate()[0] == "[24.0]\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "Expecting property name"),
        ("[]", "holds no configuration"),
        ('{"dtype": "float32"}', "give --dtypes"),
        ('{"dtype": "float16", "quantization_config": {"quant_method": "bitsandbytes"}}', "no kernels for"),
    ],
)
def test_precompile_names_what_is_wrong_with_a_config(builds, tmp_path, text, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(SystemExit, match=message):
        precompile.main([str(tmp_path), "--chips", "cpu"])
    assert not builds
