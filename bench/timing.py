"""Checks contenders and times them in turn."""

import statistics
import time

import torch

from bench.contenders import Contender
from bench.problem import Problem

_EVICTION_BYTES = 128 << 20
_REST_SECONDS = 0.15


def check(problem: Problem, contender: Contender) -> None:
    error = problem.error(contender.live_rows(contender.run()))
    if not error < contender.tolerance:  # so that NaN fails
        raise ArithmeticError(f"{contender.name} is wrong on {problem.workload.name}: a row's error is {error:.2g}")


def measure(problem: Problem, contenders: list[Contender], rounds: int) -> dict[str, float]:
    """Return the median microseconds of each contender's graph, replayed with a cold L2."""
    graphs = {}
    for contender in contenders:
        try:
            check(problem, contender)
        except (RuntimeError, ArithmeticError) as error:
            if contender is contenders[0]:
                raise
            print(f"{contender.name} is left out: {str(error).splitlines()[0]}")
            continue
        graphs[contender.name] = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graphs[contender.name]):
            contender.run()
    evictor = torch.ones(_EVICTION_BYTES // 4, device=problem.a.device)
    torch.cuda.synchronize()
    time.sleep(_REST_SECONDS)  # the clock recovers from the reference product

    spans = {name: [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(rounds)] for name in graphs}
    for turn in range(rounds):
        for name, graph in graphs.items():
            start, stop = spans[name][turn]
            evictor.sum()
            start.record()
            graph.replay()
            stop.record()
    torch.cuda.synchronize()
    return {name: 1e3 * statistics.median(start.elapsed_time(stop) for start, stop in spans[name]) for name in graphs}


def peak_bytes(contender: Contender) -> int:
    """The most that one call holds at once, its result included."""
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    contender.run()
    return torch.cuda.max_memory_allocated() - before
