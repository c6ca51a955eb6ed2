"""The two backward products, and a bf16 layer's forward and backward passes."""

import functools
import importlib
import importlib.util
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import quilt_gemm
from bench.contenders import Contender
from bench.layer import LayerProblem
from bench.problem import BLOCK, Problem
from bench.workloads import Workload
from quilt_gemm._quantize import padded_offsets, quantize_columns
from quilt_gemm._weight_gradient import multiply_ragged

PARTS = ("dx", "dw", "dw_fp8", "step")
_Layer = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]


class GradientProblem(Problem):
    """`a` is the gradient of the workload's result. In FP8 the operands are quantized beforehand."""

    def _make_operands(self, device: str) -> None:
        shape = (self.groups, self.n, self.k) if self.mode == "dx" else (self.m, self.k)
        self.a = torch.randn(self.m, self.n, dtype=torch.bfloat16, device=device)
        self.b = torch.randn(shape, dtype=torch.bfloat16, device=device)
        if self.mode == "dw_fp8":
            self.padded = padded_offsets(self.offsets, self.m)
            self.factors = [quantize_columns(matrix, self.offsets, self.padded) for matrix in (self.a, self.b)]
            self.stretches = [slice(*ends) for ends in itertools.pairwise([0, *self.padded.tolist()])]

    def floor_us(self) -> float:
        if self.mode != "dw_fp8":
            return self.workload.floor_us(2)
        return max(self.workload.floor_us(1), 8 * self.groups * self.n * self.k / 3.1e6)  # it adds into float32

    def error(self, result: Tensor) -> float:
        result = result.view(self.expected.shape)
        return float(((result - self.expected).norm(dim=1) / self.expected.norm(dim=1).clamp(min=1e-30)).max())

    def _product(self, group: int) -> Tensor:
        if self.mode == "dx":
            return self.a[self.span(group)].float() @ self.b[group].float()
        if self.mode == "dw":
            return self.a[self.span(group)].float().T @ self.b[self.span(group)].float()
        at = self.stretches[group]
        left, right = (
            values[:, at].float() * scales[:, at.start // BLOCK : at.stop // BLOCK].repeat_interleave(BLOCK, 1)
            for values, scales in self.factors
        )
        return left @ right.T


def products(p: GradientProblem) -> list[Contender]:
    if p.mode == "dx":
        return [
            Contender("quilt", lambda: quilt_gemm.grouped_gemm(p.a, p.b.mT, p.offsets)),
            Contender("pytorch", lambda: torch._grouped_mm(p.a, p.b, p.offsets)),
        ]
    if p.mode == "dw":
        return [
            Contender("quilt", lambda: quilt_gemm.weight_gradient(p.a, p.b, p.offsets)),
            Contender("pytorch", lambda: torch._grouped_mm(p.a.T, p.b, p.offsets)),
        ]
    total = torch.zeros(p.groups, p.n, p.k, device=p.a.device)
    ours = Contender("quilt", lambda: multiply_ragged(total, p.factors[0], p.factors[1], p.padded, add=True))
    return [ours, *_deepgemm(p)]


def _deepgemm(p: GradientProblem) -> Iterator[Contender]:
    """It wants each group's matrices packed one after another."""
    if not importlib.util.find_spec("deep_gemm"):
        return
    library, total = importlib.import_module("deep_gemm"), torch.zeros(p.groups, p.n, p.k, device=p.a.device)
    depths = [at.stop - at.start for at in p.stretches]
    table = torch.tensor(depths, dtype=torch.int32, device=p.a.device)
    left, right = (
        (
            torch.cat([values.view(torch.uint8)[:, at].flatten() for at in p.stretches]).view(values.dtype),
            scales[:, : sum(depths) // BLOCK].T.contiguous().T,
        )
        for values, scales in p.factors
    )

    def run() -> Tensor:
        library.k_grouped_fp8_gemm_nt_contiguous(left, right, total, depths, table, total)
        return total

    yield Contender("deepgemm", run)


class StepProblem(LayerProblem):
    """Results are the gradients of x, both weights and the routing weights. Float32 autograd gives the reference."""

    def __init__(self, workload: Workload, mode: str, device: str = "cuda") -> None:
        super().__init__(workload, mode, device)
        self.gradient = torch.randn_like(self.a)
        self.inputs = self.a, self.w13, self.w2, self.topk_weights
        self.wanted = [torch.zeros_like(tensor, dtype=torch.float32) for tensor in self.inputs]
        for expert in range(self.groups):
            tokens, choices = torch.where(self.topk_ids == expert)
            places: Any = tokens, expert, expert, (tokens, choices)
            leaves = [each[at].float().requires_grad_() for each, at in zip(self.inputs, places, strict=True)]
            gate, up = (leaves[0] @ leaves[1].T).chunk(2, 1)
            result = (torch.nn.functional.silu(gate) * up) @ leaves[2].T * leaves[3][:, None]
            parts = torch.autograd.grad(result, leaves, self.gradient[tokens].float())
            for total, at, part in zip(self.wanted, places, parts, strict=True):
                total[at] += part
        self.latest: tuple[Tensor, ...] = ()

    def floor_us(self) -> float:
        """That of the six products."""
        return 3 * 1.5 * self.workload.floor_us(2)

    def error(self, _result: Tensor) -> float:
        pairs = zip(self.latest, self.wanted, strict=True)
        return float(torch.stack([torch.dist(result, wanted) / wanted.norm() for result, wanted in pairs]).max())

    def forward(self, layer: _Layer) -> tuple[Tensor, list[Tensor]]:
        x, w13, w2, weights = leaves = [tensor.detach().requires_grad_() for tensor in self.inputs]
        return layer(x, w13, w2, weights, self.topk_ids), leaves

    def step(self, layer: _Layer) -> Tensor:
        self.latest = torch.autograd.grad(*self.forward(layer), self.gradient)
        return self.latest[0]

    def _weights(self, parts: int, n: int, k: int) -> tuple[Tensor, Tensor]:
        values = torch.randn(self.groups, parts * n, k, dtype=torch.bfloat16, device=self.a.device) / k**0.5
        return values, values

    def _widen(self, values: Tensor, scales: Tensor, parts: int) -> Tensor:
        return values.float()


@functools.cache
def _layers() -> dict[str, _Layer]:
    def pytorch(x: Tensor, w13: Tensor, w2: Tensor, weights: Tensor, ids: Tensor) -> Tensor:
        owners, order = ids.flatten().sort()
        offsets = torch.searchsorted(owners, torch.arange(len(w13), device=x.device, dtype=ids.dtype), right=True).int()
        rows = torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=x.device))
        gate, up = torch._grouped_mm(x[order // ids.shape[1]], w13.mT, offsets).chunk(2, 1)
        results = torch._grouped_mm(torch.nn.functional.silu(gate) * up, w2.mT, offsets)
        return (results[rows].view(*ids.shape, -1) * weights[..., None]).sum(1).to(x.dtype)

    return {"quilt": quilt_gemm.fused_moe, "pytorch": torch.compile(pytorch, fullgraph=True, dynamic=False)}


def steps(p: StepProblem) -> list[Contender]:
    return [Contender(name, functools.partial(p.step, layer), tolerance=0.02) for name, layer in _layers().items()]


def describe_memory(p: StepProblem) -> str:
    """What each contender holds between its two passes, beside its inputs and its result."""

    def kept(layer: _Layer) -> float:
        before = torch.cuda.memory_allocated()
        result = p.forward(layer)[0]
        return (torch.cuda.memory_allocated() - before - result.nbytes) / 2**20

    return ", ".join(f"{name} {kept(layer):.0f}" for name, layer in _layers().items())
