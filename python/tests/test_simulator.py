import signal
import subprocess
import sys

import pytest

import quilt_gemm

SCRIPT = """
import torch, quilt_gemm
x, w13, w2 = (torch.ones(shape, dtype=torch.bfloat16) for shape in [(512, 2048), (8, 1536, 2048), (8, 2048, 768)])
quilt_gemm.fused_moe(x, w13, w2, *torch.rand(512, 8).topk(4))
"""


def test_a_real_layer_says_that_it_is_simulated_shows_progress_and_obeys_ctrl_c():
    if "cpu" not in quilt_gemm.backends():
        pytest.skip("this build has no simulator")
    restore = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler){SCRIPT}"
    with subprocess.Popen([sys.executable, "-c", restore], stderr=subprocess.PIPE, text=True) as child:
        try:
            lines = (line for line in child.stderr if line.startswith("quilt_gemm"))
            assert "run on a simulator, which is slow" in next(lines)
            assert "% after" in next(lines)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=20)[1]
        finally:
            child.kill()
