"""Seeded workloads, for judging the choice of kernels on shapes that it was not tuned to."""

import math
import random
from collections import Counter

from bench.workloads import Workload

# Experts, H, and a tensor-parallel shard of I.
_AWKWARD = (
    (256, 7168, 256),
    (256, 7168, 64),
    (128, 4096, 192),
    (128, 2048, 96),
    (512, 2048, 512),
    (512, 2048, 64),
    (128, 2880, 2880),
    (128, 2880, 360),
    (8, 4096, 1792),
)
_MEAN_ROWS = {"decode": (0.5, 8), "batch": (16, 128), "prefill": (192, 1024)}
_MOST_WEIGHTS, _MOST_PRODUCTS = 1.2e9, 1e12  # as in the largest of the fixed rows


def generate(seed: int, count: int) -> list[Workload]:
    """The regimes take turns. One row in four has an awkward shape; the others have multiples of 128."""
    draw = random.Random(seed)

    def between(low: float, high: float) -> float:
        return math.exp(draw.uniform(math.log(low), math.log(high)))

    workloads: list[Workload] = []
    while (index := len(workloads)) < count:
        regime = list(_MEAN_ROWS)[index % 3]
        if index % 4 == 3:
            experts, hidden, shard = draw.choice(_AWKWARD)
            n, k = draw.choice([(2 * shard, hidden), (hidden, shard)])
        else:
            experts = 8 * round(between(1, 64))
            n, k = (128 * round(between(2, 128)) for _ in "nk")
        skew = draw.choice([0.3, 1.2])
        popularity = [draw.lognormvariate(0, skew) for _ in range(experts)]
        total = math.ceil(experts * between(*_MEAN_ROWS[regime]))
        if experts * n * k > _MOST_WEIGHTS or total * n * k > _MOST_PRODUCTS or total * max(n, k) > _MOST_WEIGHTS / 4:
            continue
        chosen = Counter(draw.choices(range(experts), popularity, k=total))
        workloads.append(
            Workload(f"{experts}x{n}x{k}_{total}_rows", regime, n, k, tuple(chosen[g] for g in range(experts)))
        )
    return workloads
