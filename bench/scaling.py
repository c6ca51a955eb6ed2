"""How the time, the workspace and the host's cost of one call grow with the groups and with the rows."""

import statistics
import time

import torch

from bench import contenders, layer, timing
from bench.contenders import Contender
from bench.layer import LayerProblem
from bench.problem import Problem
from bench.workloads import Workload

_CASES = ((32, 64), (320, 64), (32, 640))  # groups, and the rows of each


def _host_us(contender: Contender) -> float:
    """Python's checks included. The device is idle before each call, and nobody waits for it afterwards."""
    times = []
    for _ in range(50):
        torch.cuda.synchronize()
        start = time.perf_counter()
        contender.run()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def report(rounds: int) -> None:
    print("\nN = K = 2048, blocks   groups  rows       us growth       KiB growth  host us")
    for name in ("grouped_gemm", "fused_moe"):
        first = None
        for groups, rows in _CASES:
            workload = Workload(name, "batch", 2048, 2048, (rows,) * groups, top_k=2)
            problem = (LayerProblem if name == "fused_moe" else Problem)(workload, "blocks")
            ours = layer.quilt(problem) if isinstance(problem, LayerProblem) else next(contenders.quilt(problem))
            us, held = timing.measure(problem, [ours], rounds)[ours.name], timing.peak_bytes(ours)
            first = first or (us, held)
            figures = f"{us:9.1f}{us / first[0]:7.2f}{held / 1024:10.0f}{held / first[1]:7.2f}{_host_us(ours):9.0f}"
            print(f"{name:<22}{groups:7}{rows:6}{figures}", flush=True)
