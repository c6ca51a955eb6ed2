import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers
from huggingface_hub import hf_hub_download

import quilt_gemm

ROOT = Path(__file__).resolve().parents[2]


def test_gpt2_experts_match_the_reference():
    try:
        hf_hub_download("openai-community/gpt2", "config.json")
    except OSError as error:
        pytest.skip(f"GPT-2 cannot be downloaded here: {error}")
    run = subprocess.run(
        [sys.executable, ROOT / "example/gpt2_experts.py"], stdout=subprocess.PIPE, text=True, check=True
    )
    assert run.stdout.endswith("verified\n")
    assert 1e-3 < float(re.search(r"against float32: +(\S+)", run.stdout)[1]) < 0.1


def test_a_model_of_transformers_takes_the_layer(capsys, monkeypatch, tmp_path):
    """A small random model stands in for the example's, which takes minutes on the simulator."""
    torch.manual_seed(0)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"Paris": 0, "is": 1}, "is"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path)
    sizes = {"hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.GraniteMoeConfig(vocab_size=2, **sizes)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["granite.py", "--model", str(tmp_path)])
    runpy.run_path(str(ROOT / "example/granite.py"), run_name="__main__")
    assert capsys.readouterr().out.endswith("verified\n")


def test_fine_tuning_follows_pytorchs_loss(capsys, monkeypatch, tmp_path):
    sizes = ["--steps=4", "--batch=2", "--length=16", "--width=32"]
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", *sizes, f"--plot={tmp_path}/loss.svg"])
    runpy.run_path(str(ROOT / "example/fine_tune.py"), run_name="__main__")
    assert capsys.readouterr().out.endswith("verified\n")
    assert "Quilt" in (tmp_path / "loss.svg").read_text()


def test_two_gloo_processes_give_the_one_process_result_and_gradients(tmp_path):
    if "cpu" not in quilt_gemm.backends():
        pytest.skip("Gloo takes CPU tensors, and this machine cannot build the simulator")
    # A thread of Gloo's that outlives the example aborts the process at its exit, but only now and then.
    (tmp_path / "checked.py").write_text(
        "import pathlib, runpy\n"
        f"runpy.run_path({str(ROOT / 'example/expert_parallel.py')!r}, run_name='__main__')\n"
        "assert not any('gloo' in name.read_text() for name in pathlib.Path('/proc/self/task').glob('*/comm'))\n"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    run = subprocess.run(
        [*torchrun, "--nproc-per-node=2", tmp_path / "checked.py"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=300,
    )
    assert run.stdout.endswith("verified\n")
