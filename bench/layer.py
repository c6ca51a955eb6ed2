"""A whole layer in block-scaled FP8: random operands and routing, and the float32 result that contenders must match."""

import dataclasses
import math

import torch
from torch import Tensor

import quilt_gemm
from bench.contenders import Contender
from bench.problem import BLOCK, Problem, random_fp8, random_scales
from bench.workloads import Workload

TOLERANCE = 0.08  # activations are rounded to FP8 twice, which the reference does not do


class LayerProblem(Problem):
    """`workload` is the first product. Each expert gets just its number of rows."""

    def __init__(self, workload: Workload, mode: str, device: str = "cuda") -> None:
        self.workload, self.mode = workload, mode
        self.rows, self.groups = list(workload.rows), len(workload.rows)
        self.hidden, self.intermediate, self.tokens = workload.k, workload.n // 2, sum(workload.rows) // workload.top_k
        self.a = torch.randn(self.tokens, self.hidden, dtype=torch.bfloat16, device=device)
        self.w13, self.w13_scale = self._weights(2, self.intermediate, self.hidden)
        self.w2, self.w2_scale = self._weights(1, self.hidden, self.intermediate)
        owners = torch.arange(self.groups).repeat_interleave(torch.tensor(self.rows))
        self.topk_ids = owners.view(-1, self.tokens).T[torch.randperm(self.tokens)].contiguous().int().to(device)
        self.topk_weights = torch.rand(self.topk_ids.shape, device=device).softmax(1)
        self.expected = torch.zeros_like(self.a, dtype=torch.float32)
        for expert in (expert for expert, rows in enumerate(self.rows) if rows):
            tokens, choices = torch.where(self.topk_ids == expert)
            result = self._expert(expert, self.a[tokens].float())
            self.expected.index_add_(0, tokens, result * self.topk_weights[tokens, choices, None])

    def floor_us(self) -> float:
        """That of the two products."""
        return self.workload.floor_us(1) + dataclasses.replace(
            self.workload, n=self.hidden, k=self.intermediate
        ).floor_us(1)

    def _weights(self, parts: int, n: int, k: int) -> tuple[Tensor, Tensor]:
        blocks = (self.groups, parts * -(-n // BLOCK), -(-k // BLOCK))
        device = self.a.device.type
        return random_fp8((self.groups, parts * n, k), device), random_scales(blocks, device) / math.sqrt(k)

    def _widen(self, values: Tensor, scales: Tensor, parts: int) -> Tensor:
        return widen(values, scales, parts)

    def _expert(self, expert: int, x: Tensor) -> Tensor:
        gate, up = (x @ self._widen(self.w13[expert], self.w13_scale[expert], 2).T).chunk(2, 1)
        return (torch.nn.functional.silu(gate) * up) @ self._widen(self.w2[expert], self.w2_scale[expert], 1).T


def widen(values: Tensor, scales: Tensor, parts: int) -> Tensor:
    spread: Tensor = scales.unflatten(0, (parts, -1)).repeat_interleave(BLOCK, 1).repeat_interleave(BLOCK, 2)
    return values.float() * spread[:, : len(values) // parts, : values.shape[1]].flatten(0, 1)


def quilt(p: LayerProblem, batch_invariant: bool = False) -> Contender:
    def run() -> Tensor:
        return quilt_gemm.fused_moe(
            p.a,
            p.w13,
            p.w2,
            p.topk_weights,
            p.topk_ids,
            w13_scale=p.w13_scale,
            w2_scale=p.w2_scale,
            w13_blocks="separate",
            shard_start=0,
            batch_invariant=batch_invariant,
        )

    return Contender("quilt", run, tolerance=TOLERANCE)
