"""Whole layers of public models, in the formats that they are served in, from one token to thousands."""

import math
import random
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

import quilt_gemm
from bench import layer
from bench.chart import FLOOR, Record
from bench.contenders import Contender
from bench.layer import LayerProblem
from bench.problem import BLOCK
from bench.workloads import Workload

TOKENS = (1, 8, 64, 512, 4096)
_BYTES = {"bf16": 2, "fp8": 1, "int4": 0.5 + 2 / BLOCK, "mxfp4": 0.5 + 1 / 32}  # for each weight, with its scale


@dataclass(frozen=True)
class Model:
    name: str
    weights: str  # a key of _BYTES
    experts: int
    top_k: int
    hidden: int
    intermediate: int

    def rows(self) -> Iterator[Workload]:
        """Each token draws its experts uniformly."""
        for tokens in TOKENS:
            draw = random.Random(tokens)
            chosen = [expert for _ in range(tokens) for expert in draw.sample(range(self.experts), self.top_k)]
            counts = tuple(map(chosen.count, range(self.experts)))
            name = f"{self.name}_{self.weights}_{tokens}"
            yield Workload(name, self.weights, 2 * self.intermediate, self.hidden, counts, self.top_k)


MODELS = (
    *(Model("qwen3_30b", weights, 128, 8, 2048, 768) for weights in ("bf16", "fp8", "int4")),
    Model("gpt_oss_20b", "mxfp4", 32, 4, 2880, 2880),
    Model("deepseek_v3_tp8", "fp8", 256, 8, 7168, 256),
    *(Model("mixtral", weights, 8, 2, 4096, 14336) for weights in ("bf16", "int4")),
)


class ServedProblem(LayerProblem):
    """The workload's regime names the weights. An MXFP4 layer is gpt-oss's: interleaved and clamped, with biases."""

    def __init__(self, workload: Workload, mode: str, device: str = "cuda") -> None:
        self.weights = workload.regime
        self.gpt_oss = self.weights == "mxfp4"
        self.tolerance = layer.TOLERANCE if self.weights == "fp8" else 0.02
        self.w13_bias, self.w2_bias = (
            torch.randn(len(workload.rows), n, dtype=torch.bfloat16, device=device) / 4 if self.gpt_oss else None
            for n in (workload.n, workload.k)
        )
        super().__init__(workload, mode, device)

    def floor_us(self) -> float:
        """The used experts' bytes at 3.1 TB/s or the operations at the best measured rate, and 4 us of launch."""
        weights = 3 * self.hidden * self.intermediate
        moved = sum(map(bool, self.rows)) * weights * _BYTES[self.weights] + 4 * self.a.numel()
        return 4 + max(moved / 3.1e6, 2 * sum(self.rows) * weights / (1550e6 if self.weights == "fp8" else 800e6))

    def for_quilt(self, values: Tensor, scales: Tensor) -> Tensor | quilt_gemm.PackedWeights:
        if self.weights == "int4":
            return quilt_gemm.from_compressed_tensors(values.view(torch.int32), scales, group_size=BLOCK)
        return quilt_gemm.from_mxfp4(values, scales) if self.gpt_oss else values

    def _weights(self, parts: int, n: int, k: int) -> tuple[Tensor, Tensor]:
        def codes(low: int, high: int, length: int) -> Tensor:
            return torch.randint(low, high, (self.groups, parts * n, length), dtype=torch.uint8, device=self.a.device)

        if self.weights == "fp8":
            return super()._weights(parts, n, k)
        if self.weights == "bf16":
            return self.a.new_empty(self.groups, parts * n, k).normal_(std=k**-0.5), self.a.new_empty(self.groups, 0)
        if self.gpt_oss:
            exponent = 127 - round(math.log2(3 * math.sqrt(k)))
            return codes(0, 256, k // 2), codes(exponent - 1, exponent + 2, k // 32)
        return codes(0, 256, k // 2), (codes(64, 192, k // BLOCK) / (128 * 5 * math.sqrt(k))).bfloat16()

    def _widen(self, values: Tensor, scales: Tensor, parts: int) -> Tensor:
        if self.weights == "fp8":
            return super()._widen(values, scales, parts)
        if self.weights == "bf16":
            return values.float()
        codes = torch.stack([values & 15, values >> 4], 2).flatten(1).long()
        if not self.gpt_oss:
            return (codes - 8) * scales.float().repeat_interleave(BLOCK, 1)
        sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=values.device)
        return torch.cat([sizes, -sizes])[codes] * torch.exp2(scales.float() - 127).repeat_interleave(32, 1)

    def _expert(self, expert: int, x: Tensor) -> Tensor:
        if self.w13_bias is None or self.w2_bias is None:
            return super()._expert(expert, x)
        pairs = x @ self._widen(self.w13[expert], self.w13_scale[expert], 2).T + self.w13_bias[expert]
        gate, up = pairs[:, ::2].clamp(max=7), pairs[:, 1::2].clamp(-7, 7)
        activated = gate * torch.sigmoid(1.702 * gate) * (up + 1)
        return activated @ self._widen(self.w2[expert], self.w2_scale[expert], 1).T + self.w2_bias[expert]


def quilt(p: ServedProblem) -> Contender:
    if p.weights == "fp8":
        return layer.quilt(p)
    w13, w2 = p.for_quilt(p.w13, p.w13_scale), p.for_quilt(p.w2, p.w2_scale)

    def run() -> Tensor:
        return quilt_gemm.fused_moe(
            p.a,
            w13,
            w2,
            p.topk_weights,
            p.topk_ids,
            activation="clamped_silu" if p.gpt_oss else "silu",
            interleaved=p.gpt_oss,
            w13_bias=p.w13_bias,
            w2_bias=p.w2_bias,
        )

    return Contender("quilt", run, tolerance=p.tolerance)


def summarize(records: list[Record]) -> Iterator[str]:
    """Describe the speed beside each row's best rival, over all the rows that have one and over the hardest kinds."""
    ours = {row: time for _, row, name, time in records if name == "quilt"}
    speeds: dict[str, float] = {}
    for _, row, name, time in records:
        if name not in ("quilt", FLOOR):
            speeds[row] = min(speeds.get(row, math.inf), time / ours[row])
    kinds: dict[str, Callable[[str], bool]] = {
        "in all": lambda row: True,
        "of one token": lambda row: row.endswith("_1"),
        "with four bits": lambda row: "_int4_" in row or "_mxfp4_" in row,
    }
    for kind, belongs in kinds.items():
        if values := [speed for row, speed in speeds.items() if belongs(row)]:
            mean = statistics.geometric_mean(values)
            yield f"quilt, {len(values)} layers {kind}: geometric mean {mean:.3f}, least {min(values):.3f}"
